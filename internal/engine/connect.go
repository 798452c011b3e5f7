package engine

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/internal/address"
)

// maxEndedArrivals is how many peers that have come and gone Accept remembers.
const maxEndedArrivals = 1024

// Peer returns the live peer for a target, which connects on first use. Failing
// that, an ended one comes before a new one while it has messages to be received.
func (e *Endpoint) Peer(target address.Target) (*Peer, error) {
	if target.Host != "" {
		return e.Connect(context.Background(), target)
	}
	e.lock()
	defer e.unlock()
	if p := e.departed[target.Card.ID]; p != nil && e.peers[target.Card.ID] == nil && !e.closing {
		return p, nil
	}
	p, err := e.peerOf(target.Card)
	if err != nil {
		return nil, connectError(target, err)
	}
	return p, nil
}

func connectError(target address.Target, cause error) error {
	return &OpError{Op: "connect", Peer: target.String(), Err: cause}
}

// peerOf finds or makes the live peer.
func (e *Endpoint) peerOf(card address.Card) (*Peer, error) {
	p := e.peers[card.ID]
	switch {
	case e.closing:
		return nil, ErrClosed
	case p == nil && len(e.peers) >= maxPeers:
		return nil, errTooManyPeers
	case p == nil:
		p = e.newPeer(card)
	case !p.started:
		p.card = card // nothing has shown the older one to be right
	}
	return p, nil
}

// Connect returns the live peer for a target once a path to it is proven.
func (e *Endpoint) Connect(ctx context.Context, target address.Target) (*Peer, error) {
	found := answer{card: target.Card}
	err := ctx.Err()
	if err == nil && target.Host != "" {
		found, err = e.lookUp(ctx, target)
	}
	if err != nil {
		return nil, connectError(target, err)
	}
	e.lock()
	defer e.unlock()
	p, err := e.peerOf(found.card)
	if err != nil {
		return nil, connectError(target, err)
	}
	if found.port != nil {
		p.plan.Fix(found.port.name, found.port.traits, found.rail)
	}
	if _, err := e.run(ctx, p.startConnect(found.card.Secret)); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Peer) startConnect(secret address.Secret) *op {
	o := p.e.newOp(connectOp, p, nil)
	switch {
	case p.closing:
		o.finish(ErrClosed)
	case p.connected && secret != p.card.Secret, p.card.ID == p.e.card.ID && secret != p.e.card.Secret:
		o.finish(refuseAuth.err(0))
	case p.connected:
		o.finish(nil)
	default:
		p.connects.push(o)
		p.start()
	}
	return o
}

// arrivals are the peers that connected to us, on their way to Accept.
type arrivals struct {
	peers     []*Peer
	acceptors opQueue
	sweepAt   int
}

func (a *arrivals) add(p *Peer) {
	if o := a.acceptors.front(); o != nil {
		o.status.From = p
		o.finish(nil)
		return
	}
	a.peers = append(a.peers, p)
	// A program need never call Accept, and must not pay for that.
	if len(a.peers) >= a.sweepAt {
		old := len(a.peers) - maxEndedArrivals
		a.peers = slices.DeleteFunc(a.peers, func(p *Peer) bool {
			old--
			return old >= 0 && p.err != nil && p.account.Held() == 0
		})
		a.sweepAt = len(a.peers) + maxEndedArrivals
	}
}

// Accept returns the next peer that connected to us.
func (e *Endpoint) Accept(ctx context.Context) (*Peer, error) {
	e.lock()
	defer e.unlock()
	a, o := &e.arrivals, e.newOp(acceptOp, nil, nil)
	switch {
	case e.closing:
		o.finish(ErrClosed)
	case len(a.peers) > 0:
		o.status.From, a.peers[0] = a.peers[0], nil
		a.peers = a.peers[1:]
		o.finish(nil)
	default:
		a.acceptors.push(o)
	}
	status, err := e.run(ctx, o)
	return status.From, err
}
