package job

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

const noticeSpace = "weft/job/1/notices"

// A notice is news that must be heard whatever the program is doing.
type notice struct {
	Kind   noticeKind
	Cause  cause
	Member int32
	About  groupID
	Number uint64 // an alarm's turn, or the id to which a knock's answer goes
}

func (n notice) encode() []byte {
	body, _ := binary.Append(nil, binary.LittleEndian, n) // its size is fixed
	return body
}

type noticeKind uint8

const (
	noticeAlarm     noticeKind = iota + 1 // a collective has failed
	noticeLeft                            // a member has closed the group
	noticeKnock                           // is anything still listening under this id?
	noticeShut                            // no; there is no answer for yes
	noticeContact                         // the sender addresses Member, the receiver, in this group
	noticeAbandoned                       // the sender has given up a Subgroup: Number is its list's id, and Member its count
)

// A delivery is a notice that has arrived.
type delivery struct {
	notice
	body []byte // what followed it, which lasts only while it is being heard
	from *fabric.Peer
}

func decodeNotice(message []byte, from *fabric.Peer) (d delivery, ok bool) {
	size, err := binary.Decode(message, binary.LittleEndian, &d.notice)
	d.body, d.from = message[size:], from
	return d, err == nil
}

// A switchboard receives all of a process's notices, so that none lingers unmatched
// because its group has closed.
type switchboard struct {
	space   fabric.Space
	stopped chan struct{}

	mu        sync.Mutex // guards listeners
	listeners map[groupID]func(delivery)
}

func newSwitchboard(ep *fabric.Endpoint) *switchboard {
	return &switchboard{space: ep.Space(noticeSpace).Expendable(), stopped: make(chan struct{}), listeners: map[groupID]func(delivery){}}
}

// listen has notices about id passed to hear, which must not block.
func (b *switchboard) listen(id groupID, hear func(delivery)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners[id] = hear
}

func (b *switchboard) ignore(id groupID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.listeners, id)
}

// run serves until the endpoint closes.
func (b *switchboard) run() {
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

func (b *switchboard) route(n delivery) {
	b.mu.Lock()
	hear := b.listeners[n.About]
	b.mu.Unlock()
	switch {
	case n.Kind == noticeKnock && hear == nil:
		b.send(n.from, notice{Kind: noticeShut, About: groupID(n.Number)}, nil)
	case n.Kind == noticeContact && hear == nil:
		b.answerClosed(n)
	case n.Kind != noticeKnock && hear != nil:
		hear(n)
	}
}

// answerClosed answers a contact in a group that has closed here. It breaks no collective,
// since it is no longer known how many this member completed.
func (b *switchboard) answerClosed(contact delivery) {
	b.send(contact.from, notice{Kind: noticeLeft, Cause: causeClosed, Member: contact.Member, About: contact.About, Number: never}, nil)
}

// send does not wait. A notice fails only if its receiver has ended.
func (b *switchboard) send(to *fabric.Peer, n notice, body []byte) {
	post(b.space, to, 0, append(n.encode(), body...))
}

// post sends without waiting, but at once, since the process may be about to exit.
func post(space fabric.Space, to *fabric.Peer, tag fabric.Tag, body []byte) {
	request := space.PostSend(to, tag, body)
	if request.Done() {
		_, _ = request.Wait(context.Background()) // so that the engine can reuse it
	}
}

// ping returns once the peer has taken a notice, which says nothing.
func (b *switchboard) ping(ctx context.Context, peer *fabric.Peer) error {
	_, err := b.space.PostSendSync(peer, 0, nil).Wait(ctx)
	return err
}

// whileOpen returns a context that also ends, for the reason given, once the peer no
// longer listens under id.
func (b *switchboard) whileOpen(ctx context.Context, peer *fabric.Peer, id groupID, reason error) (_ context.Context, stop func()) {
	ctx, end := context.WithCancelCause(ctx)
	answers := randomID()
	knock := notice{Kind: noticeKnock, About: id, Number: uint64(answers)}.encode()
	b.listen(answers, func(delivery) { end(reason) })
	ctx, stopKnocking := watch(ctx, func(ctx context.Context) error {
		_ = b.space.Send(ctx, peer, 0, knock) // waiting keeps them from piling up for a peer that is stopped
		return nil
	})
	return ctx, func() {
		stopKnocking()
		end(nil)
		b.ignore(answers)
	}
}
