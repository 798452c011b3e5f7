package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

// A sender is the messages that we have for a peer.
type sender struct {
	wallet     credit.Wallet
	stalled    bool    // for want of credit, since the last grant
	eagerLimit int     // the longest message that goes with its bytes
	queued     opQueue // sends that wait for a path, for room on it, or for credit
}

// Send sends a message and waits until data is free.
func (p *Peer) Send(ctx context.Context, space, tag uint64, data []byte) error {
	e := p.e
	if err := ctx.Err(); err != nil {
		return p.refuse("send", err)
	}
	var err error
	if !e.mu.TryLock() {
		e.acquire()
	}
	e.freshenClock()
	if p.mayJumpQueue() && p.sendEager(space, tag, data) {
		p.primary.flush()
	} else {
		o := p.newSend(space, tag, data)
		p.enqueue(o)
		_, err = e.run(ctx, o)
	}
	e.leave()
	e.mu.Unlock()
	return err
}

// refuse is opError for a caller without the lock.
func (p *Peer) refuse(op string, cause error) error {
	p.e.acquire()
	defer p.e.mu.Unlock()
	return opError(op, p, cause)
}

// PostSend starts a send. A sync one completes only once it has been received.
func (p *Peer) PostSend(space, tag uint64, data []byte, sync bool) Request {
	e := p.e
	if !e.mu.TryLock() {
		e.acquire()
	}
	e.freshenClock()
	first := !p.dirty
	var o *op
	if !sync && p.mayJumpQueue() && p.sendEager(space, tag, data) {
		o = e.takeOp()
		o.kind, o.status = sendOp, Status{From: p, Tag: tag, Len: len(data), Size: len(data)}
	} else {
		o = p.newSend(space, tag, data)
		o.sync, p.chores = sync, true
		p.enqueue(o)
	}
	if o.batch = e.batch; first {
		p.sendFirstPost()
	}
	request := o.request()
	e.leave()
	e.mu.Unlock()
	return request
}

// sendFirstPost sends a post at once, for latency. Those that follow it before the
// next pass go together, for rate.
func (p *Peer) sendFirstPost() {
	p.flushPaths()
	p.enlist()
}

// EagerLimit is the longest message that now goes with its bytes.
func (p *Peer) EagerLimit() int {
	p.e.acquire()
	defer p.e.mu.Unlock()
	return p.eagerLimit
}

func (p *Peer) newSend(space, tag uint64, data []byte) *op {
	o := p.e.newOp(sendOp, p, data)
	o.entry.Space, o.entry.Tag = space, tag
	o.status = Status{From: p, Tag: tag, Len: len(data), Size: len(data)}
	return o
}

func (p *Peer) mayJumpQueue() bool {
	return p.queued.line.Len() == 0 && !p.closing && !p.theyAreClosing
}

// sendErr says why the peer takes no new sends, or is nil.
func (p *Peer) sendErr() error {
	switch {
	case p.closing:
		return ErrClosed
	case p.err != nil:
		return p.err
	case p.theyAreClosing:
		return ErrPeerClosed
	}
	return nil
}

func (p *Peer) enqueue(o *op) {
	if err := p.sendErr(); err != nil {
		o.settle(err)
		return
	}
	p.queued.push(o)
	p.start()
	p.sendQueued()
}

// sendEager sends a message together with its bytes, if it can go now.
func (p *Peer) sendEager(space, tag uint64, data []byte) bool {
	t, cost := p.primary, credit.Cost(len(data))
	if len(data) > p.eagerLimit || !p.wallet.CanSend(cost) || t == nil || t.blocked || p.outbox.Len() > 0 && !p.canTransmit() {
		return false
	}
	head := &p.e.head
	wire.EncodeMessage(head, uint32(p.outbox.Next()), uint32(p.inbox.Next()), space, tag)
	if !t.took(t.conn.Send(head, data), data) {
		return false
	}
	if t.lossless {
		p.outbox.Pass()
	} else {
		p.keep(wire.Header{Kind: wire.Message, A: space, B: tag}, data)
		p.sentOn(t)
	}
	p.wallet.Spend(cost)
	t.link.MessagesSent++
	p.lastMessage = p.outbox.Next()
	return true
}

// sendQueued starts as many of the waiting sends as it can, in order.
func (p *Peer) sendQueued() {
	for o := p.queued.front(); o != nil && p.primary != nil; o = p.queued.front() {
		small := !o.sync && len(o.buf) <= p.eagerLimit
		switch {
		case small && p.wallet.CanSend(credit.Cost(len(o.buf))):
			if !p.sendEager(o.entry.Space, o.entry.Tag, o.buf) {
				return
			}
			p.queued.pop()
			p.sendDelivered(o)
		case small && !p.wallet.Tight():
			p.noteCreditStall() // a grant is on its way
			return
		case !p.wallet.CanAnnounce():
			p.noteCreditStall()
			return
		case p.announce(o):
			p.queued.pop()
		default:
			return
		}
	}
}

func (p *Peer) sendDelivered(o *op) {
	p.progressedAt = p.e.now
	o.finish(nil)
}

func (p *Peer) cancelSend(o *op, cause error) {
	if id := o.transfer.id; id != 0 {
		p.takeBack(o, false)
		p.control(wire.Header{Kind: wire.Withdraw, A: id}, nil)
	}
	o.settle(cause)
	p.soil() // it may have held up others
}

// abandonSends fails every send and access that is pending.
func (p *Peer) abandonSends(cause error) {
	p.abandonAccesses(cause)
	fail := func(o *op) {
		if p.closing {
			p.unsent++
		}
		o.settle(cause)
	}
	for o := range p.outbound.All() {
		if o.kind == sendOp {
			p.takeBack(o, false)
			fail(o)
		}
	}
	for o := p.queued.front(); o != nil; o = p.queued.front() {
		fail(o)
	}
}
