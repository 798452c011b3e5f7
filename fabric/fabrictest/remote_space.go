package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// These are the types of package fabric, for an endpoint in either process.
type (
	space struct{ handle[fabric.Space] }
	match struct {
		From        peer
		Tag, Ignore fabric.Tag
	}
	status struct {
		From      peer
		Tag       fabric.Tag
		Len, Size int
		Data      uint64
	}
	message struct {
		Status  status
		Claimed handle[*fabric.Message]
	}
	request struct {
		handle[*localRequest]
		into []byte // the caller's buffer, of a receive
	}
)

// A localRequest is the part of a request that is in its endpoint's process.
type localRequest struct {
	fabric.Request
	buf []byte // until the first Wait
}

func (m match) local() fabric.Match {
	return fabric.Match{From: m.From.local(), Tag: m.Tag, Ignore: m.Ignore}
}

func (t *testCase) statusOf(s fabric.Status) status {
	return status{peer{store(t, s.From)}, s.Tag, s.Len, s.Size, s.Data}
}

// requestOf wraps a request that was posted in this process.
func (t *testCase) requestOf(r fabric.Request, buf []byte) request {
	return request{handle: store(t, &localRequest{r, buf})}
}

// copyBack gives the caller what a receive in the other process left in its copy of buf.
func (p process) copyBack(buf []byte, left released) {
	if p.remote() {
		copy(buf, left)
	}
}

func (s space) Send(ctx context.Context, to peer, tag fabric.Tag, data []byte) error {
	return errOf(spaceSend(s, ctx, to, tag, data))
}

func (s space) PostSend(to peer, tag fabric.Tag, data []byte) request {
	return spacePostSend(s, to, tag, data)
}

func (s space) PostSendSync(to peer, tag fabric.Tag, data []byte) request {
	return spacePostSendSync(s, to, tag, data)
}

func (s space) Recv(ctx context.Context, m match, buf []byte) (status, error) {
	got, left, err := spaceRecv(s, ctx, m, buf)
	s.copyBack(buf, left)
	return got, err
}

func (s space) PostRecv(m match, buf []byte) request {
	return request{spacePostRecv(s, m, buf).handle, buf}
}
func (s space) Peek(m match) (status, bool) { return spacePeek(s, m) }

func (s space) Claim(ctx context.Context, m match) (message, error) { return spaceClaim(s, ctx, m) }

func (m message) Recv(ctx context.Context, buf []byte) (status, error) {
	got, left, err := messageRecv(m.Claimed, ctx, buf)
	m.Claimed.copyBack(buf, left)
	return got, err
}

func (m message) Discard() { messageDiscard(m.Claimed) }

func (r request) Wait(ctx context.Context) (status, error) {
	got, left, err := requestWait(r, ctx)
	r.copyBack(r.into, left)
	return got, err
}

func (r request) Done() bool { return requestDone(r) }
func (r request) Cancel()    { requestCancel(r) }

// Notify needs the request to be in this process, with the Queue.
func (r request) Notify(q *fabric.Queue, id uint64) { r.local().Notify(q, id) }

var (
	spaceSend = remote(func(s space, ctx context.Context, to peer, tag fabric.Tag, data []byte) (released, error) {
		return data, s.local().Send(ctx, to.local(), tag, data)
	})
	spacePostSend = remote(func(s space, to peer, tag fabric.Tag, data []byte) request {
		return s.t.requestOf(s.local().PostSend(to.local(), tag, data), data)
	})
	spacePostSendSync = remote(func(s space, to peer, tag fabric.Tag, data []byte) request {
		return s.t.requestOf(s.local().PostSendSync(to.local(), tag, data), data)
	})
	spaceRecv = remote(func(s space, ctx context.Context, m match, buf []byte) (status, released, error) {
		got, err := s.local().Recv(ctx, m.local(), buf)
		return s.t.statusOf(got), buf, err
	})
	spacePostRecv = remote(func(s space, m match, buf []byte) request {
		return s.t.requestOf(s.local().PostRecv(m.local(), buf), buf)
	})
	spacePeek = remote(func(s space, m match) (status, bool) {
		got, ok := s.local().Peek(m.local())
		return s.t.statusOf(got), ok
	})
	spaceClaim = remote(func(s space, ctx context.Context, m match) (message, error) {
		claimed, err := s.local().Claim(ctx, m.local())
		if err != nil {
			return message{}, err
		}
		return message{s.t.statusOf(claimed.Status), store(s.t, claimed)}, nil
	})

	messageDiscard = remote(func(m handle[*fabric.Message]) { m.local().Discard() })
	messageRecv    = remote(func(m handle[*fabric.Message], ctx context.Context, buf []byte) (status, released, error) {
		got, err := m.local().Recv(ctx, buf)
		return m.t.statusOf(got), buf, err
	})

	requestDone   = remote(func(r request) bool { return r.local().Done() })
	requestCancel = remote(func(r request) { r.local().Cancel() })
	requestWait   = remote(func(h request, ctx context.Context) (status, released, error) {
		r := h.local()
		got, err := r.Wait(ctx)
		buf := r.buf
		r.buf = nil
		return h.t.statusOf(got), buf, err
	})
)
