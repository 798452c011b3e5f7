package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// goodbyeTimeout is long enough for a goodbye to fail over, or to redial.
	// Nothing but the peer's choice of error hangs on it.
	goodbyeTimeout = 2 * time.Second

	// expendableLinger is how long Close waits for sends whose loss it would not report.
	expendableLinger = 500 * time.Millisecond
)

// A closer ends a conversation in good order. The closing side says Closing at
// once, so that the other stops sending. When all of its own messages are known
// to have arrived, it says Goodbye.
type closer struct {
	closing      bool
	closingAt    time.Duration
	progressedAt time.Duration // when a send last moved
	saidGoodbye  bool
	goodbyeAt    time.Duration
	lastFinished failover.Seq // follows the last frame that completes one of the peer's sends
	closers      opQueue

	theyAreClosing bool
	theyTook       failover.Seq // of our frames, before they stopped receiving

	gaveUp error // why Close stopped waiting for the peer
}

// Close closes the peer, and reports what it could not deliver.
func (p *Peer) Close() error {
	e := p.e
	e.lock()
	defer e.unlock()
	_, _ = e.run(context.Background(), p.startClose()) // it cannot fail
	e.flush()
	return p.takeReport()
}

func (p *Peer) startClose() *op {
	o := p.e.newOp(closeOp, p, nil)
	p.closers.push(o)
	p.beginClose()
	if p.err != nil {
		p.closers.finishAll(nil)
	}
	return o
}

func (p *Peer) beginClose() {
	if p.closing {
		return
	}
	p.closing, p.closingAt, p.progressedAt = true, p.e.now, p.e.now
	p.stopReceiving()
	p.connects.finishAll(ErrClosed)
	if p.theirSession == 0 && !p.sendsPending() {
		p.end(ErrClosed) // it has never heard of us, and we have nothing for it
	}
	p.control(wire.Header{Kind: wire.Closing, A: uint64(p.inbox.Next())}, nil)
}

// continueClose takes the next step that is due.
func (p *Peer) continueClose() {
	now, config := p.e.now, &p.e.config
	deadline := p.closingAt + config.PeerTimeout
	if p.saidGoodbye && p.outbox.Safe() >= p.lastFinished {
		deadline = min(deadline, p.goodbyeAt+goodbyeTimeout)
	}
	if now >= deadline {
		p.gaveUp = fmt.Errorf("%w: it did not take them within %v", ErrPeerLost, config.PeerTimeout)
		p.end(ErrClosed)
		return
	}
	p.tickBy(deadline)

	if p.outgoing > 0 && p.outgoing == p.expendable {
		if giveUpAt := p.closingAt + expendableLinger; now < giveUpAt {
			p.tickBy(giveUpAt)
		} else {
			p.abandonSends(ErrClosed)
		}
	}
	if p.theirSession == 0 && !p.sendsPending() {
		p.end(ErrClosed)
		return
	}
	if p.sendsPending() && p.connected && p.outbox.Len() == 0 {
		if giveUpAt := p.progressedAt + config.Linger; now < giveUpAt {
			p.tickBy(giveUpAt)
		} else if p.pushing() {
			p.tickSoon()
		} else {
			p.gaveUp = fmt.Errorf("%w: the peer did not receive them within %v (WEFT_LINGER)", ErrClosed, config.Linger)
			p.abandonSends(ErrClosed)
		}
	}
	if !p.saidGoodbye && !p.sendsPending() && p.outbox.Acked() >= p.lastMessage {
		p.saidGoodbye, p.goodbyeAt = true, now
		p.control(wire.Header{Kind: wire.Goodbye}, nil)
	}
	if p.saidGoodbye && p.outbox.Len() == 0 {
		p.flushPaths()
		p.end(ErrClosed)
	}
}

func (p *Peer) sendsPending() bool {
	return p.outbound.Len() > 0 || p.queued.front() != nil || p.accessesPending()
}

// pushing reports whether the peer has asked for bytes that it does not have yet.
func (p *Peer) pushing() bool {
	for o := range p.outbound.All() {
		if o.transfer.theirs != 0 {
			return true
		}
	}
	return false
}

func (p *Peer) onClosing(h *wire.Header) {
	p.theyAreClosing, p.theyTook = true, failover.Seq(h.A)
	p.finishFlushes(p.theyTook)
	p.flushes.finishAll(ErrPeerClosed)
	p.abandonSends(ErrPeerClosed)
	p.acknowledge()
}

func (p *Peer) onGoodbye() {
	p.theyAreClosing = true
	p.acknowledge()
	p.flushPaths()
	p.end(ErrPeerClosed)
}

func (p *Peer) recordEnd() {
	if errors.Is(p.err, ErrPeerLost) || errors.Is(p.err, ErrAuth) || errors.Is(p.err, ErrNoProvider) {
		p.log.Warn("peer ended", "reason", p.err)
	} else {
		p.log.Info("peer ended", "reason", p.err)
	}
	p.updateLoss(func(l *loss) { l.ended, l.closed = true, p.closing })
	p.closers.finishAll(nil)
}

// Close closes every peer and frees the endpoint. Only the first call does so.
func (e *Endpoint) Close() (first bool, err error) {
	e.lock()
	if e.closing {
		e.unlock()
		<-e.closed
		return false, nil
	}
	_, _ = e.run(context.Background(), e.startClose()) // it cannot fail
	err = e.finishClose()
	e.unlock()

	e.waiter.Wake()
	<-e.keeperDone
	e.waiter.Close()
	close(e.closed)
	return true, err
}

func (e *Endpoint) startClose() *op {
	e.closing = true
	e.failProbes(each(e.probes.All()), ErrClosed)
	e.failReceives(each(e.receives.All()), ErrClosed)
	e.arrivals.acceptors.finishAll(ErrClosed)
	for _, p := range slices.Backward(e.peerList) { // since one may end and leave the list
		p.beginClose()
	}
	e.dropMessages(nil)
	o := e.newOp(closeOp, nil, nil)
	e.drained.push(o)
	return o
}

func (e *Endpoint) finishClose() error {
	errs := e.losses.takeReports()
	for len(e.strangers) > 0 {
		e.strangers[0].close()
	}
	e.flush()
	e.queueWaits.finishAll(ErrClosed)
	e.lookups.finishAll(ErrClosed)
	for _, w := range e.watchers {
		close(w.events)
	}
	if err := e.closePorts(); err != nil {
		errs = append(errs, opError("close", nil, err))
	}
	e.stopped, e.dozing = true, false
	e.watchers, e.arrivals.peers, e.freeMessages = nil, nil, nil
	e.dropFreeOps()
	e.log.Info("endpoint closed")
	return errors.Join(errs...)
}
