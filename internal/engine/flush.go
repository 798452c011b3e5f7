package engine

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/wire"
)

// Flush waits until the peer has acknowledged every completed send.
func (p *Peer) Flush(ctx context.Context) error {
	e := p.e
	e.lock()
	defer e.unlock()
	_, err := e.run(ctx, p.startFlush())
	return err
}

func (p *Peer) startFlush() *op {
	o := p.e.newOp(flushOp, p, nil)
	switch {
	case p.theyAreClosing && !p.closing && p.lastMessage <= p.theyTook && !errors.Is(p.err, ErrPeerLost):
		o.finish(nil)
	case p.sendErr() != nil:
		o.finish(p.sendErr())
	case p.lastMessage <= p.outbox.Acked():
		o.finish(nil)
	default:
		o.entry.Order = uint64(p.lastMessage)
		p.flushes.push(o)
		p.control(wire.Header{Kind: wire.Sync}, nil)
	}
	return o
}

// finishFlushes ends the flushes that wait for no more than the first n frames.
func (p *Peer) finishFlushes(n failover.Seq) {
	for o := p.flushes.front(); o != nil && failover.Seq(o.entry.Order) <= n; o = p.flushes.front() {
		o.finish(nil)
	}
}
