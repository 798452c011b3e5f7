package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// goodbyeTimeout is long enough for a goodbye to fail over, or to redial.
	// Nothing but the peer's choice of error depends on it.
	goodbyeTimeout = 2 * time.Second

	// expendableLinger is how long Close waits for sends whose loss it would not report.
	expendableLinger = 500 * time.Millisecond
)

// A closer ends a conversation in good order. The closing side says Closing at
// once, so that the other stops sending. When all of its own messages are known
// to have arrived, it says Goodbye.
type closer struct {
	p *Peer

	closing   bool
	closingAt time.Duration
	goodbyeAt time.Duration
	waiters   opQueue
	gaveUp    error // why it stopped waiting for the peer

	theyAreClosing bool
	theyTook       failover.Seq // of our frames, before they stopped receiving
}

// Close closes the peer, and reports what it could not deliver.
func (p *Peer) Close() error {
	e := p.e
	e.lock()
	defer e.unlock()
	_, _ = e.run(context.Background(), p.closer.start()) // it cannot fail
	e.flush()
	return p.loss.takeReport()
}

func (c *closer) start() *op {
	o := c.p.e.newOp(closeOp, c.p, nil)
	c.waiters.push(o)
	c.begin()
	if c.p.err != nil {
		c.waiters.finishAll(nil)
	}
	return o
}

func (c *closer) begin() {
	if c.closing {
		return
	}
	p := c.p
	c.closing, c.closingAt = true, p.task.Now()
	p.out.refuse(errs.ErrClosed)
	p.in.stop(errs.ErrClosed)
	p.connects.finishAll(errs.ErrClosed)
	if c.neverNeeded() {
		p.end(errs.ErrClosed)
	}
	p.stream.Send(wire.Header{Kind: wire.Closing, A: uint64(p.stream.Received())}, nil)
}

// neverNeeded reports whether the peer has not heard of us, and we have nothing for it.
func (c *closer) neverNeeded() bool { return c.p.session.Theirs == 0 && c.p.out.pending == 0 }

// advance takes the next step that is due.
func (c *closer) advance() {
	p := c.p
	now, timeout := p.task.Now(), p.e.config.PeerTimeout
	deadline := c.closingAt + timeout
	if p.paths.Leaving && p.stream.Released() >= max(p.in.lastFinished, p.rma.Target.LastResult) {
		deadline = min(deadline, c.goodbyeAt+goodbyeTimeout)
	}
	if now >= deadline {
		c.gaveUp = errs.Lost(fmt.Errorf("it did not take them within %v", timeout))
		p.end(errs.ErrClosed)
		return
	}
	p.task.TickBy(deadline)
	if p.out.pending > 0 {
		c.linger()
	}
	if !p.paths.Leaving && p.out.pending == 0 && p.stream.Acked() >= p.out.lastMessage {
		p.paths.Leaving, c.goodbyeAt = true, now
		p.stream.Send(wire.Header{Kind: wire.Goodbye}, nil)
	}
	if p.paths.Leaving && p.stream.Kept() == 0 || c.neverNeeded() {
		p.paths.Flush()
		p.end(errs.ErrClosed)
	}
}

// linger gives up on the pending sends once the peer has had time to receive them, and has not.
func (c *closer) linger() {
	p, linger := c.p, c.p.e.config.Linger
	now := p.task.Now()
	if p.out.pending == p.out.expendable {
		if giveUpAt := c.closingAt + expendableLinger; now < giveUpAt {
			p.task.TickBy(giveUpAt)
		} else {
			p.out.abandon(errs.ErrClosed)
			return
		}
	}
	switch giveUpAt := max(c.closingAt, p.out.completedAt, p.transfers.MovedAt) + linger; {
	case !p.paths.Connector.Connected() || p.stream.Kept() > 0:
	case now < giveUpAt:
		p.task.TickBy(giveUpAt)
	case p.transfers.Pushing():
		p.task.TickSoon()
	default:
		c.gaveUp = fmt.Errorf("%w: the peer did not receive them within %v (WEFT_LINGER)", errs.ErrClosed, linger)
		p.out.abandon(errs.ErrClosed)
	}
}

func (c *closer) onClosing(h *wire.Header) {
	p := c.p
	c.theyAreClosing, c.theyTook = true, failover.Seq(h.A)
	p.out.finishFlushes(c.theyTook)
	p.out.flushes.finishAll(errs.ErrPeerClosed)
	p.out.refuse(errs.ErrPeerClosed)
	p.out.abandon(errs.ErrPeerClosed)
	p.stream.AcknowledgeNow()
}

func (c *closer) onGoodbye() {
	c.theyAreClosing = true
	c.p.stream.AcknowledgeNow()
	c.p.paths.Flush()
	c.p.end(errs.ErrPeerClosed)
}
