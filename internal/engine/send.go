package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A sender is the messages that we have for a peer.
type sender struct {
	wallet     credit.Wallet
	stalled    bool    // for want of credit, since the last grant
	eagerLimit int     // the longest message that goes with its bytes
	queued     opQueue // sends that wait for a path, for room on it, or for credit
	outgoing   int     // pending sends and accesses
	expendable int     // of those
}

func (p *Peer) send(ctx context.Context, space, tag uint64, data []byte) error {
	p.e.lock()
	defer p.e.unlock()
	if err := ctx.Err(); err != nil {
		return opError("send", p, err)
	}
	if p.mayJumpQueue() && memory.InHeap(data) && p.sendEager(space, tag, data, true) {
		p.lastMessage = p.outbox.Next()
		return nil
	}
	o := p.newSend(Foreground, space, tag, data)
	p.enqueue(o)
	p.flushSoon()
	_, err := p.e.run(ctx, o)
	return err
}

// PostSendSync starts a send that completes only once it has been received.
func (p *Peer) PostSendSync(space, tag uint64, data []byte) Request {
	return p.PostSendAs(Foreground, space, tag, data, true)
}

// PostSendAs is the general form of PostSend and PostSendSync.
func (p *Peer) PostSendAs(role Role, space, tag uint64, data []byte, sync bool) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.dirty
	o := p.newSend(role, space, tag, data)
	if sync || !p.mayJumpQueue() || !p.sendSmall(o) {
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

func (p *Peer) newSend(role Role, space, tag uint64, data []byte) *op {
	o := p.e.newOp(sendOp, p, data)
	o.role, o.entry.Space, o.entry.Tag = role, space, tag
	if role == Expendable {
		p.expendable++
	}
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

func (p *Peer) canSendEager(size int) bool {
	return size <= p.eagerLimit && p.wallet.CanSend(credit.Cost(size)) && p.canTransmit()
}

// sendSmall is sendEager for an op, whose buffer may fault. It reports whether the op has ended.
func (p *Peer) sendSmall(o *op) bool {
	data := o.buf
	if !memory.Safe(data) && p.canSendEager(len(data)) {
		data = p.e.buffers.Get(len(data))[:len(data)]
		defer p.e.buffers.Put(data)
		if !memory.Copy(data, o.buf) {
			o.settle(errFaultHere)
			return true
		}
	}
	if !p.sendEager(o.entry.Space, o.entry.Tag, data, false) {
		return false
	}
	if o.role != Expendable {
		p.lastMessage = p.outbox.Next()
	}
	p.sendDelivered(o)
	return true
}

// sendEager sends a message together with its bytes, if it can go now.
func (p *Peer) sendEager(space, tag uint64, data []byte, flush bool) bool {
	if !p.canSendEager(len(data)) {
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
	return true
}

// sendQueued starts as many of the waiting sends as it can, in order.
func (p *Peer) sendQueued() {
	for o := p.queued.front(); o != nil && p.primary != nil; o = p.queued.front() {
		small := !o.sync && len(o.buf) <= p.eagerLimit
		switch {
		case small && p.wallet.CanSend(credit.Cost(len(o.buf))):
			if !p.sendSmall(o) {
				return
			}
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
		p.control(wire.Header{Kind: wire.Withdraw, Flags: flagFor(cause), A: id}, nil)
	}
	o.settle(cause)
	p.flushSoon() // it may have held up others
}

// abandonSends fails every send and access that is pending.
func (p *Peer) abandonSends(cause error) {
	p.abandonAccesses(cause)
	for o := range p.outbound.All() {
		if o.kind == sendOp {
			p.takeBack(o, false)
			o.settle(cause)
		}
	}
	for o := p.queued.front(); o != nil; o = p.queued.front() {
		o.settle(cause)
	}
}
