//go:build plugins

package backend

import (
	"context"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// untagged matches messages that have no tag. A multi-receive buffer needs each message's length
// first, so it waits here, and so does any receive that is posted behind one.
type untagged struct {
	space   fabric.Space
	waiting []*waitingReceive
}

type waitingReceive struct {
	transfer // whose buffers are what is left of them
	from     *fabric.Peer

	filling int // messages on their way into it
	retired bool
	err     error // why it was given up
}

func (u *untagged) post(e *endpoint, t *transfer, m fabric.Match) {
	if t.flags&fiMultiRecv == 0 && len(u.waiting) == 0 {
		e.start(e.newOp(t.flags, t.context), u.space.PostRecvv(m, t.buffers...))
		return
	}
	r := &waitingReceive{transfer: *t, from: m.From}
	r.buffers = append(slices.Clone(t.buffers), nil) // so that there is a first
	u.waiting = append(u.waiting, r)
}

// match gives the messages that have come to the oldest receives that can take them.
func (u *untagged) match(e *endpoint) (matched bool) {
	for i := 0; i < len(u.waiting); {
		r := u.waiting[i]
		lost := r.lossOfSource() // before the peek, so that its last message is not missed
		next, found := u.space.Peek(fabric.Match{From: r.from})
		switch {
		case !found && r.from == nil:
			return matched
		case !found && lost != nil:
			u.fail(e, i, lost)
			continue
		case !found:
			i++
			continue
		}
		// It may have come since an older receive looked.
		i = slices.IndexFunc(u.waiting, func(r *waitingReceive) bool { return r.from == nil || r.from == next.From })
		u.waiting[i].take(e, &next)
		matched = true
		if u.waiting[i].retired {
			u.waiting = slices.Delete(u.waiting, i, i+1)
		}
	}
	return matched
}

func (r *waitingReceive) take(e *endpoint, message *fabric.Status) {
	o, buffers := e.newOp(r.flags, r.context), r.buffers
	r.retired = true
	if r.flags&fiMultiRecv != 0 {
		room := r.buffers[0]
		n := min(len(room), message.Size)
		o.multi, o.buf, buffers = r, addressOf(room), [][]byte{room[:n]}
		r.buffers[0], r.retired = room[n:], len(room)-n < max(r.minMultiRecv, 1)
		r.filling++
	}
	e.start(o, e.untagged.space.PostRecvv(fabric.Match{From: message.From}, buffers...))
}

func (u *untagged) cancel(e *endpoint, id uintptr) (found bool) {
	i := slices.IndexFunc(u.waiting, func(r *waitingReceive) bool { return r.context == id })
	if i >= 0 {
		u.fail(e, i, context.Canceled)
	}
	return i >= 0
}

func (u *untagged) fail(e *endpoint, i int, err error) {
	r := u.waiting[i]
	u.waiting, r.err = slices.Delete(u.waiting, i, i+1), err
	r.reportIfFailed(e)
}

// lossOfSource is nil for a peer that closed in good order, whose receives stay posted as tagged ones do.
func (r *waitingReceive) lossOfSource() error {
	if r.from == nil {
		return nil
	}
	if err := r.from.Err(); !errors.Is(err, fabric.ErrPeerClosed) {
		return err
	}
	return nil
}

// reportIfFailed gives the buffer back once nothing is filling it.
func (r *waitingReceive) reportIfFailed(e *endpoint) {
	if r.err != nil && r.filling == 0 {
		e.receives.report(entry{context: r.context, flags: r.flags & (fiRecv | fiMsg | fiMultiRecv)}, true, 0, r.err)
	}
}
