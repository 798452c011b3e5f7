package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
)

// A directory is an endpoint's peers.
type directory struct {
	live     map[provider.ID]*Peer
	list     []*Peer               // the same, oldest first
	ended    map[provider.ID]*Peer // those whose messages are not all received
	sessions uint64
	over     handshake.Ended
}

func (d *directory) add(p *Peer) {
	d.sessions++
	p.session.Ours = d.sessions
	d.live[p.id()], d.list = p, append(d.list, p)
	p.e.host.Peers++
}

func (d *directory) remove(p *Peer) {
	i, _ := slices.BinarySearchFunc(d.list, p, func(a, b *Peer) int { return cmp.Compare(a.session.Ours, b.session.Ours) })
	d.list = slices.Delete(d.list, i, i+1)
	delete(d.live, p.id())
	p.e.host.Peers--
	if p.paths.Connector.Connected() {
		d.over.Add(p.id(), p.session, p.err)
	}
}

// Peer returns the live peer for a target, which connects on first use. Failing
// that, an ended one comes before a new one while it has messages to be received.
func (e *Endpoint) Peer(target address.Target) (*Peer, error) {
	if target.Host != "" {
		return e.Connect(context.Background(), target)
	}
	e.lock()
	defer e.unlock()
	id := target.Address.ID
	if p := e.peers.ended[id]; p != nil && e.peers.live[id] == nil && !e.closing {
		return p, nil
	}
	p, err := e.peerOf(target.Address)
	if err != nil {
		return nil, connectError(target, err)
	}
	return p, nil
}

func connectError(target address.Target, cause error) error {
	return &OpError{Op: "connect", Peer: target.String(), Err: cause}
}

// peerOf finds or makes the live peer.
func (e *Endpoint) peerOf(addr address.Address) (*Peer, error) {
	p := e.peers.live[addr.ID]
	switch {
	case e.closing:
		return nil, errs.ErrClosed
	case p == nil && len(e.peers.list) >= maxPeers:
		return nil, errTooManyPeers
	case p == nil:
		p = e.newPeer(addr)
	case !p.paths.Connector.Started():
		p.paths.Connector.Addr = addr // nothing has shown the older one to be right
	}
	return p, nil
}

// Connect returns the live peer for a target once a path to it is proven.
func (e *Endpoint) Connect(ctx context.Context, target address.Target) (*Peer, error) {
	if target.Host != "" {
		return e.connectToPort(ctx, target)
	}
	return e.connect(ctx, target, answer{addr: target.Address}, ctx.Err())
}

// connect goes on from what a target was found to be, or why it was not.
func (e *Endpoint) connect(ctx context.Context, target address.Target, found answer, err error) (*Peer, error) {
	e.lock()
	defer e.unlock()
	if err != nil {
		e.countFailure(nil, err)
		return nil, connectError(target, err)
	}
	p, err := e.peerOf(found.addr)
	if err != nil {
		return nil, connectError(target, err)
	}
	if found.port != nil {
		p.paths.Connector.AddRoute(found.port, found.rail)
		p.drain.hostPort = target.String()
	}
	if _, err := e.run(ctx, p.startConnect(found.addr.Secret)); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Peer) startConnect(secret address.Secret) *op {
	o, k, self := p.e.newOp(connectOp, p, nil), &p.paths.Connector, p.e.host.Addr
	switch {
	case p.closer.closing:
		o.finish(errs.ErrClosed)
	case k.Connected() && secret != k.Addr.Secret && !p.e.credentials.invites(p.id(), secret), p.id() == self.ID && secret != self.Secret:
		o.finish(handshake.WrongSecret.Err(0))
	case k.Connected():
		o.finish(nil)
	default:
		p.connects.push(o)
		p.start()
	}
	return o
}

// start connects, unless that has begun.
func (p *Peer) start() {
	switch {
	case p.paths.Connector.Started() || p.err != nil:
	case p.id() == p.e.host.Addr.ID:
		p.e.connectSelf(p)
	default:
		p.paths.Connector.Start()
	}
}
