package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/address"
)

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
