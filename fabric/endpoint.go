package fabric

import (
	"context"
	"errors"
	"io"

	"github.com/weft-fabric/weft/internal/engine"
)

// An Endpoint is one party to a fabric. It listens on every selected provider,
// and makes progress in the background while the program computes.
type Endpoint struct {
	engine  *engine.Endpoint
	logFile io.Closer // nil unless Open made one
	labels  labels
}

// Addr returns the address at which other endpoints can connect to this one.
func (e *Endpoint) Addr() Addr { return addrOf(e.engine.Addr()) }

// ListenAlso takes tcp connections at one more port, until stop is called or the endpoint closes.
// Only those who have the endpoint's address get in there, by [Addr.Via]. Connections outlast stop.
func (e *Endpoint) ListenAlso(port uint16) (stop func(), err error) {
	if port == 0 {
		return nil, &OpError{Op: "listen", Err: errors.New("the port is zero: give one from 1 to 65535")}
	}
	stop, err = e.engine.ListenAlso(port)
	if err != nil {
		return nil, &OpError{Op: "listen", Err: err}
	}
	return stop, nil
}

// Connect returns the live Peer for addr once a path to it is proven. It fails
// at once if the endpoint is known to be gone or refuses our secret, and after
// the peer timeout if its host does not answer. One that is only stopped is waited
// for until ctx ends. An endpoint may connect to itself.
//
// A host:port that refuses is tried for half a second, since its server may be restarting,
// or for the peer timeout if the last one there said so by [Endpoint.Drain].
func (e *Endpoint) Connect(ctx context.Context, addr Addr) (*Peer, error) {
	target, err := addr.target()
	if err != nil {
		return nil, err
	}
	p, err := e.engine.Connect(ctx, target)
	return (*Peer)(p), err
}

// Peer returns the live Peer for addr without touching the network. The first
// operation on it connects, and gets the error if that fails. A host:port
// address does not say who is there, so for one of those Peer is Connect.
//
// If the peer has come and gone and left messages, Peer returns it until they have
// been received, so that a receive from it finds them. Connect always starts afresh.
func (e *Endpoint) Peer(addr Addr) (*Peer, error) {
	target, err := addr.target()
	if err != nil {
		return nil, err
	}
	p, err := e.engine.Peer(target)
	return (*Peer)(p), err
}

// Accept returns the next peer that connected to this endpoint. Calling it is
// optional: such peers are admitted anyway, and show in [Status.From].
func (e *Endpoint) Accept(ctx context.Context) (*Peer, error) {
	p, err := e.engine.Accept(ctx)
	return (*Peer)(p), err
}

// Recv receives the oldest message that m matches into buf. A longer message
// fills buf and gives [ErrTruncated]. If ctx ends first, no message is consumed.
func (e *Endpoint) Recv(ctx context.Context, m Match, buf []byte) (Status, error) {
	return Space{engine: e.engine}.Recv(ctx, m, buf)
}

// PostRecv starts a Recv. The request owns buf until it ends.
func (e *Endpoint) PostRecv(m Match, buf []byte) Request {
	return Space{engine: e.engine}.PostRecv(m, buf)
}

// PostRecvv is PostRecv into several parts, which the message fills in order, however it was
// sent. The request owns the parts until it ends, but not the list itself.
func (e *Endpoint) PostRecvv(m Match, parts ...[]byte) Request {
	return Space{engine: e.engine}.PostRecvv(m, parts...)
}

// Discard drops each message that m matches and no receive takes, whether it is waiting now or
// comes later. To its sender, it has been received. The request ends when it is cancelled, or
// as a receive would if no more can come, and its [Status.Len] counts what it dropped.
func (e *Endpoint) Discard(m Match) Request { return Space{engine: e.engine}.Discard(m) }

// Peek describes the oldest waiting message that m matches, and leaves it
// waiting. Both Len and Size are the message's length. It never blocks.
func (e *Endpoint) Peek(m Match) (Status, bool) {
	return Space{engine: e.engine}.Peek(m)
}

// Probe is Peek that waits, until a message that m matches has arrived and found no
// receive. It is for goroutines that keep watch: it never spins, costs the others
// nothing, and may be a millisecond late. Where latency counts, use Claim.
func (e *Endpoint) Probe(ctx context.Context, m Match) (Status, error) {
	return Space{engine: e.engine}.Probe(ctx, m)
}

// Claim waits for a message that m matches and reserves it, so that the caller
// can learn its size before finding it a buffer.
func (e *Endpoint) Claim(ctx context.Context, m Match) (*Message, error) {
	return Space{engine: e.engine}.Claim(ctx, m)
}

// Drain makes way for a successor. It frees the port in [Config.Listen] at once, refuses new peers,
// and closes [Peer.Draining] at those that it has, whose work goes on. It returns when every peer that
// connected to it has ended, and Accept then gives [ErrClosed]. If ctx ends first, the endpoint stays
// as it is. It can still connect to others, and still needs Close.
func (e *Endpoint) Drain(ctx context.Context) error { return e.engine.Drain(ctx) }

// Close closes every peer as [Peer.Close] does, all at once, and then frees the
// endpoint. Pending receives and all later calls fail with [ErrClosed]. The
// error lists what could not be delivered, to peers that ended earlier too, unless
// a caller has been handed an error that says so. A second Close waits for the first
// and returns nil.
func (e *Endpoint) Close() error {
	first, err := e.engine.Close()
	if first && e.logFile != nil {
		err = errors.Join(err, e.logFile.Close())
	}
	return err
}
