package fabric

import (
	"context"

	"github.com/weft-fabric/weft/internal/engine"
)

// A Peer is this endpoint's conversation with one other. It outlives any of its
// paths. Once it has ended it stays ended, and Connect makes a new one.
type Peer engine.Peer

func (p *Peer) inner() *engine.Peer { return (*engine.Peer)(p) }

// Send sends data, and returns when data is the caller's again. That is at once
// for a small message, but a large one, or one past the peer's budget, waits for
// its receive. Only [Peer.Flush] and Close tell that a message has arrived. If
// ctx ends first, the message arrives whole or not at all.
func (p *Peer) Send(ctx context.Context, tag Tag, data []byte) error {
	return p.inner().Send(ctx, defaultSpace, uint64(tag), data)
}

// PostSend starts a Send. The request owns data until it ends. Posts in a row
// may be held back to travel together: until a wait for one of them or for
// anything that has not ended, and at most for about a millisecond. If the program then
// computes on all of GOMAXPROCS, that is once Go preempts it, in 10 to 20 ms.
func (p *Peer) PostSend(tag Tag, data []byte) Request {
	return Request{p.inner().PostSend(defaultSpace, uint64(tag), data)}
}

// PostSendSync is PostSend, but completes only once a receive has the message.
func (p *Peer) PostSendSync(tag Tag, data []byte) Request {
	return Request{p.inner().PostSendSync(defaultSpace, uint64(tag), data)}
}

// PostSendv is PostSend for one message that is made of the parts in order, and has an
// envelope. The request owns the parts until it ends, but not the list itself.
func (p *Peer) PostSendv(envelope Envelope, parts ...[]byte) Request {
	return Space{}.PostSendv(p, envelope, parts...)
}

// Recv is [Endpoint.Recv] for this peer and exactly this tag.
func (p *Peer) Recv(ctx context.Context, tag Tag, buf []byte) (Status, error) {
	e, selector := p.inner().Endpoint(), engine.Selector{From: p.inner(), Tag: uint64(tag)}
	if n, ok := e.TryRecv(ctx, selector, buf); ok {
		return Status{From: p, Tag: tag, Len: n, Size: n}, nil
	}
	status, err := e.RecvAs(ctx, engine.Foreground, selector, buf)
	return statusOf(&status), err
}

// PostRecv starts a Recv. The request owns buf until it ends.
func (p *Peer) PostRecv(tag Tag, buf []byte) Request {
	return Request{p.inner().Endpoint().PostRecv(engine.Selector{From: p.inner(), Tag: uint64(tag)}, buf)}
}

// Flush returns once the peer's endpoint holds every send that had completed.
func (p *Peer) Flush(ctx context.Context) error { return p.inner().Flush(ctx) }

// PostFlush starts a Flush.
func (p *Peer) PostFlush() Request { return Request{p.inner().PostFlush()} }

// EagerLimit is the longest message that Send completes without waiting for its
// receive, while the peer's budget lasts. It is zero until the peer is connected,
// and may change with the path.
func (p *Peer) EagerLimit() int { return p.inner().EagerLimit() }

// Addr returns the peer's address, whichever side connected.
func (p *Peer) Addr() Addr { return addrOf(p.inner().Addr()) }

// String returns the short name that logs and errors use for the peer.
func (p *Peer) String() string { return p.inner().String() }

// Done is closed when the peer has ended. Its messages that had arrived can
// still be received.
func (p *Peer) Done() <-chan struct{} { return p.inner().Done() }

// Draining is closed when the peer has called [Endpoint.Drain]. It goes on working, but should get
// no new work: connect to its host:port again for that, and close this Peer once it is idle.
func (p *Peer) Draining() <-chan struct{} { return p.inner().Draining() }

// Err is nil until the peer has ended. Then it wraps [ErrPeerClosed],
// [ErrPeerLost], [ErrAuth], [ErrNoProvider] or, after our own Close, [ErrClosed].
func (p *Peer) Err() error { return p.inner().Err() }

// Close drops the peer's unreceived messages, delivers ours, and says goodbye.
// Sends that the peer has not asked for get [Config.Linger] to find a receive,
// and the whole takes at most the peer timeout. The error says what could not be
// delivered.
func (p *Peer) Close() error { return p.inner().Close() }
