package job

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

const noticeSpace = "weft/job/1/notices"

// A notice is a control message. A background goroutine receives it, whatever the program
// is doing.
type notice struct {
	Kind   noticeKind
	Cause  cause
	Member int32
	About  groupID
	Number uint64 // an abort's seq, or the id to which a query's answer goes
}

func (n notice) encode() []byte {
	body, _ := binary.Append(nil, binary.LittleEndian, n) // its size is fixed
	return body
}

type noticeKind uint8

const (
	noticeAbort     noticeKind = iota + 1 // a collective has failed
	noticeLeft                            // a member has closed the group
	noticeQuery                           // asks whether the id has a handler
	noticeNotOpen                         // answers that it has none; there is no other answer
	noticeContact                         // the sender addresses Member, the receiver, in this group
	noticeAbandoned                       // the sender has given up a Subgroup: Number is its list's id, and Member its count
	noticeCallBack                        // asks world rank Member to call world rank Number
	noticeShrink                          // a message of the agreement in Shrink: Number is its round
)

// A receivedNotice is a notice with its sender.
type receivedNotice struct {
	notice
	body []byte // what followed it, which lasts only until the handler returns
	from *fabric.Peer
}

func decodeNotice(message []byte, from *fabric.Peer) (d receivedNotice, ok bool) {
	size, err := binary.Decode(message, binary.LittleEndian, &d.notice)
	d.body, d.from = message[size:], from
	return d, err == nil
}

// A noticeRouter receives all of a process's notices, so that none stays unmatched because
// its group has closed.
type noticeRouter struct {
	space   fabric.Space
	stopped chan struct{}

	mu       sync.Mutex // guards handlers
	handlers map[groupID]func(receivedNotice)
}

func newNoticeRouter(ep *fabric.Endpoint) *noticeRouter {
	return &noticeRouter{space: ep.Space(noticeSpace).Expendable(), stopped: make(chan struct{}), handlers: map[groupID]func(receivedNotice){}}
}

// register passes notices about id to handle, which must not block.
func (b *noticeRouter) register(id groupID, handle func(receivedNotice)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handlers[id] = handle
}

func (b *noticeRouter) unregister(id groupID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.handlers, id)
}

// run serves until the endpoint closes.
func (b *noticeRouter) run() {
	defer close(b.stopped)
	buf := make([]byte, binary.Size(notice{})+tableHead+tablePart)
	for {
		// A receive that stayed posted would slow the matching of every other.
		if _, err := b.space.Probe(context.Background(), fabric.Match{}); err != nil {
			return
		}
		status, err := b.space.Recv(context.Background(), fabric.Match{}, buf)
		if n, ok := decodeNotice(buf[:status.Len], status.From); ok && err == nil {
			b.route(n)
		}
	}
}

func (b *noticeRouter) route(n receivedNotice) {
	b.mu.Lock()
	handle := b.handlers[n.About]
	b.mu.Unlock()
	switch {
	case n.Kind == noticeQuery && handle == nil:
		b.send(n.from, notice{Kind: noticeNotOpen, About: groupID(n.Number)}, nil)
	case n.Kind == noticeContact && handle == nil:
		b.answerClosed(n)
	case n.Kind != noticeQuery && handle != nil:
		handle(n)
	}
}

// answerClosed answers a contact in a group that has closed here. It breaks no collective,
// since it is no longer known how many this member completed.
func (b *noticeRouter) answerClosed(contact receivedNotice) {
	b.send(contact.from, notice{Kind: noticeLeft, Cause: causeClosed, Member: contact.Member, About: contact.About, Number: noSeq}, nil)
}

// send does not wait. A notice fails only if its receiver has ended.
func (b *noticeRouter) send(to *fabric.Peer, n notice, body []byte) {
	post(b.space, to, 0, append(n.encode(), body...))
}

// post sends without waiting, but at once, since the process may be about to exit.
func post(space fabric.Space, to *fabric.Peer, tag fabric.Tag, body []byte) {
	request := space.PostSend(to, tag, body)
	if request.Done() {
		_, _ = request.Wait(context.Background()) // so that the engine can reuse it
	}
}

// ping returns once the peer has received an empty notice.
func (b *noticeRouter) ping(ctx context.Context, peer *fabric.Peer) error {
	_, err := b.space.PostSendSync(peer, 0, nil).Wait(ctx)
	return err
}

// whileOpen returns a context that also ends, for the reason given, once the peer has no
// handler for id.
func (b *noticeRouter) whileOpen(ctx context.Context, peer *fabric.Peer, id groupID, reason error) (_ context.Context, stop func()) {
	ctx, end := context.WithCancelCause(ctx)
	replyID := randomID()
	query := notice{Kind: noticeQuery, About: id, Number: uint64(replyID)}.encode()
	b.register(replyID, func(receivedNotice) { end(reason) })
	ctx, stopQueries := watch(ctx, func(ctx context.Context) error {
		_ = b.space.Send(ctx, peer, 0, query) // waiting keeps them from piling up for a peer that is stopped
		return nil
	})
	return ctx, func() {
		stopQueries()
		end(nil)
		b.unregister(replyID)
	}
}
