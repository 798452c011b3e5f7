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
	noticeAlarm noticeKind = iota + 1 // a collective has failed
	noticeLeft                        // a member has closed the group
	noticeKnock                       // is anything still listening under this id?
	noticeShut                        // no; there is no answer for yes
)

// A switchboard receives all of a process's notices, so that none lingers unmatched
// because its group has closed.
type switchboard struct {
	space   fabric.Space
	courier courier
	stopped chan struct{}

	mu        sync.Mutex // guards listeners
	listeners map[groupID]func(notice)
}

func newSwitchboard(ep *fabric.Endpoint) *switchboard {
	return &switchboard{space: ep.Space(noticeSpace), stopped: make(chan struct{}), listeners: map[groupID]func(notice){}}
}

// listen has notices about id passed to hear, which must not block.
func (b *switchboard) listen(id groupID, hear func(notice)) {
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
	buf := make([]byte, binary.Size(notice{}))
	for {
		// A receive that stayed posted would slow the matching of every other.
		if _, err := b.space.Probe(context.Background(), fabric.Match{}); err != nil {
			return
		}
		status, err := b.space.Recv(context.Background(), fabric.Match{}, buf)
		var n notice
		if _, malformed := binary.Decode(buf[:status.Len], binary.LittleEndian, &n); err == nil && malformed == nil {
			b.route(n, status.From)
		}
	}
}

func (b *switchboard) route(n notice, from *fabric.Peer) {
	b.mu.Lock()
	hear := b.listeners[n.About]
	b.mu.Unlock()
	switch {
	case n.Kind == noticeKnock && hear == nil:
		b.send(from, notice{Kind: noticeShut, About: groupID(n.Number)})
	case n.Kind != noticeKnock && hear != nil:
		hear(n)
	}
}

// send does not wait. A notice fails only if its receiver is past caring.
func (b *switchboard) send(to *fabric.Peer, n notice) { b.courier.send(b.space, to, 0, n.encode()) }

// ping returns once the peer has taken a notice, which says nothing.
func (b *switchboard) ping(ctx context.Context, peer *fabric.Peer) error {
	return b.courier.await(ctx, peer, func() fabric.Request { return b.space.PostSendSync(peer, 0, nil) })
}

// whileOpen returns a context that also ends, for the reason given, once the peer no
// longer listens under id.
func (b *switchboard) whileOpen(ctx context.Context, peer *fabric.Peer, id groupID, reason error) (_ context.Context, stop func()) {
	ctx, end := context.WithCancelCause(ctx)
	answers, stopped := randomID(), make(chan struct{})
	knock := notice{Kind: noticeKnock, About: id, Number: uint64(answers)}.encode()
	b.listen(answers, func(notice) { end(reason) })
	go func() {
		defer close(stopped)
		for pause(ctx, glance) {
			// Waiting keeps knocks from piling up for a peer that is stopped.
			_ = b.courier.await(ctx, peer, func() fabric.Request { return b.space.PostSend(peer, 0, knock) })
		}
	}()
	return ctx, func() {
		end(nil)
		<-stopped
		b.ignore(answers)
	}
}
