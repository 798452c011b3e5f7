package job

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	noticeSpace = "weft/job/1/notices"

	// lastWords is how long Close waits for notices that still need a connection.
	// Without one, its receiver learns that this process left, but not why.
	lastWords = 500 * time.Millisecond
)

// A notice is news that must be heard whatever the program is doing.
type notice struct {
	Kind   noticeKind
	Cause  cause
	Member int32
	About  groupID
	Number uint64 // an alarm's turn, or the id to which a knock's answer goes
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
	stopped chan struct{}

	mu        sync.Mutex // guards the rest
	listeners map[groupID]func(notice)
	sending   []fabric.Request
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
	case n.Kind == noticeKnock && hear == nil && !hasEnded(from):
		b.send(from, notice{Kind: noticeShut, About: groupID(n.Number)})
	case n.Kind != noticeKnock && hear != nil:
		hear(n)
	}
}

// hasEnded keeps notices from a peer that is gone. An operation that failed there would
// count as having told the program, and Close would not report the messages lost with it.
func hasEnded(peer *fabric.Peer) bool {
	select {
	case <-peer.Done():
		return true
	default:
		return false
	}
}

// send does not wait. A notice fails only if its receiver is past caring.
func (b *switchboard) send(to *fabric.Peer, n notice) { b.track(b.post(to, n)) }

func (b *switchboard) post(to *fabric.Peer, n notice) fabric.Request {
	body, _ := binary.Append(nil, binary.LittleEndian, n) // its size is fixed
	return b.space.PostSend(to, 0, body)
}

// ping returns once the peer has taken a notice, which says nothing.
func (b *switchboard) ping(ctx context.Context, peer *fabric.Peer) error {
	_, err := b.space.PostSendSync(peer, 0, nil).Wait(ctx)
	return err
}

// track takes charge of a send whose outcome nobody needs.
func (b *switchboard) track(request fabric.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.sending) == cap(b.sending) {
		b.sending = slices.DeleteFunc(b.sending, fabric.Request.Done)
	}
	b.sending = append(b.sending, request)
}

// finishSending settles every notice, so that closing the endpoint neither waits
// for one nor reports it as a message lost.
func (b *switchboard) finishSending() {
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	b.mu.Lock()
	sending := b.sending
	b.sending = nil
	b.mu.Unlock()
	for _, request := range sending {
		_, _ = request.Wait(ctx) // see send
	}
}
