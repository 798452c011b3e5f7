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
	outgoing   int     // pending sends and accesses
}

func (p *Peer) send(ctx context.Context, space, tag uint64, data []byte) error {
	p.e.lock()
	defer p.e.unlock()
	if err := ctx.Err(); err != nil {
		return opError("send", p, err)
	}
	if p.mayJumpQueue() && p.sendEager(space, tag, data, true) {
		return nil
	}
	o := p.newSend(space, tag, data)
	p.enqueue(o)
	_, err := p.e.run(ctx, o)
	return err
}

// PostSendSync starts a send that completes only once it has been received.
func (p *Peer) PostSendSync(space, tag uint64, data []byte) Request {
	return p.postSend(space, tag, data, true)
}

func (p *Peer) postSend(space, tag uint64, data []byte, sync bool) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.dirty
	o := p.newSend(space, tag, data)
	if !sync && p.mayJumpQueue() && p.sendEager(space, tag, data, false) {
		o.finish(nil)
	} else {
		o.sync = sync
		p.enqueue(o)
		p.flushSoon()
	}
	if o.batch = p.e.batch; first {
		p.sendFirstPost()
	}
	return o.request()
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

// refusal says why the newest outgoing op may not start, or is nil.
func (p *Peer) refusal() error {
	if p.outgoing > maxOutgoing {
		return errTooManyOutgoing
	}
	return p.sendErr()
}

func (p *Peer) enqueue(o *op) {
	if err := p.refusal(); err != nil {
		o.settle(err)
		return
	}
	p.queued.push(o)
	p.start()
	p.sendQueued()
}

// sendEager sends a message together with its bytes, if it can go now.
func (p *Peer) sendEager(space, tag uint64, data []byte, flush bool) bool {
	if len(data) > p.eagerLimit || !p.wallet.CanSend(credit.Cost(len(data))) || !p.canTransmit() {
		return false
	}
	t, h := p.primary, wire.Header{Kind: wire.Message, Seq: uint32(p.outbox.Next()), A: space, B: tag}
	if !t.send(&h, data) {
		return false
	}
	if flush {
		t.flush() // the accounts can be done while it travels
	}
	if t.lossless {
		p.outbox.Pass(1)
	} else {
		p.keep(h, data)
		p.sentOn(t)
	}
	p.wallet.Spend(credit.Cost(len(data)))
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
			if !p.sendEager(o.entry.Space, o.entry.Tag, o.buf, false) {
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
	p.flushSoon() // it may have held up others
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
