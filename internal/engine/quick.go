package engine

import (
	"context"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/cpu"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A small message has about 50 ns a side, and a call costs 3 of them, or twice that
// with values to save across it. So each entry point here checks for the usual case,
// deals with that mostly by helpers that inline, and otherwise ends in the general
// function: Send in send, Frame in onFrame. It does nothing that the general one would not.

// Send sends a message and waits until data is free.
func (p *Peer) Send(ctx context.Context, space, tag uint64, data []byte) error {
	e := p.e
	if ctx.Err() != nil || !memory.InHeap(data) || !e.mu.TryLock() {
		return p.send(ctx, space, tag, data)
	}
	if t := p.primary; e.undisturbed() && p.mayJumpQueue() && p.losslessFits(len(data)) {
		wire.EncodeMessage(&e.head, uint32(p.outbox.Safe()), uint32(p.inbox.Next()), space, tag)
		if t.conn.Send(&e.head, data) {
			t.conn.Flush()
			p.passed(1, len(data), credit.Cost(len(data)))
			e.mu.Unlock()
			return nil
		}
		t.blocked = true
	}
	e.mu.Unlock()
	return p.send(ctx, space, tag, data)
}

// undisturbed reports whether lock would have nothing to do but that. Nor then has
// unlock, for a caller that does not poll.
func (e *Endpoint) undisturbed() bool { return !e.dozing && e.bundle.to == nil }

// PostSend starts a send.
func (p *Peer) PostSend(space, tag uint64, data []byte) Request {
	e := p.e
	if !memory.InHeap(data) {
		return p.PostSendAs(Foreground, space, tag, data, false)
	}
	if locked := e.mu.TryLock(); !locked || !e.bundle.takes(p, space, len(data)) || e.freeOps == nil {
		return p.postPassing(locked, space, tag, data)
	}
	request := p.completedSend(tag, len(data))
	if dst := e.bundle.add(tag, len(data)); !cpu.CopyWords(dst, data) {
		copy(dst, data)
	}
	e.mu.Release()
	return request
}

// postPassing is the rest of PostSend: all other ways onto a lossless path.
func (p *Peer) postPassing(locked bool, space, tag uint64, data []byte) Request {
	e, b := p.e, &p.e.bundle
	if !locked {
		e.mu.Lock()
	}
	takes := b.takes(p, space, len(data))
	if !takes {
		b.seal()
	}
	switch {
	case e.freeOps == nil || !takes && (e.dozing || !p.mayJumpQueue() || !p.losslessFits(len(data))):
		e.mu.Unlock()
		return p.PostSendAs(Foreground, space, tag, data, false)
	case takes || p.dirty && b.open(p, space, len(data)):
		copy(b.add(tag, len(data)), data)
	case !p.pass(space, tag, data):
		e.mu.Unlock()
		return p.PostSendAs(Foreground, space, tag, data, false)
	case !p.dirty:
		p.sendFirstPost()
	}
	request := p.completedSend(tag, len(data))
	e.mu.Unlock()
	return request
}

func (p *Peer) completedSend(tag uint64, size int) Request {
	o := p.e.reuseOp()
	o.batch, o.status.From, o.status.Tag, o.status.Len, o.status.Size = p.e.batch, p, tag, size, size
	return o.request()
}

// pass sends a message for which losslessFits, if the path has room.
func (p *Peer) pass(space, tag uint64, data []byte) bool {
	t := p.primary
	wire.EncodeMessage(&p.e.head, uint32(p.outbox.Safe()), uint32(p.inbox.Next()), space, tag)
	if t.blocked = !t.conn.Send(&p.e.head, data); t.blocked {
		return false
	}
	t.unflushed = true
	p.passed(1, len(data), credit.Cost(len(data)))
	return true
}

// losslessFits reports whether a message can go with its bytes now, and no copy be kept.
func (p *Peer) losslessFits(size int) bool {
	t := p.primary
	return t != nil && t.lossless && !t.blocked && p.outbox.Len() == 0 && size <= p.eagerLimit && p.wallet.Ample()
}

// passed accounts for such messages.
func (p *Peer) passed(count, size, cost int) {
	p.lastMessage, p.ackSent = p.outbox.Pass(count), p.inbox.Next()
	p.wallet.Spend(cost)
	p.primary.link.MessagesSent += uint64(count)
	p.primary.link.BytesSent += uint64(size)
}

// PostRecv starts a receive.
func (e *Endpoint) PostRecv(s Selector, buf []byte) Request {
	if !e.mu.TryLock() {
		return e.PostRecvAs(Foreground, s, buf)
	}
	if p := s.From; e.dozing || e.freeOps == nil || !e.messages.Empty() || e.closing || e.receives.Len() >= maxReceives ||
		!e.spaces.knownOpen(s.Space) || p != nil && (p.e != e || !p.receiving()) {
		e.mu.Release()
		return e.PostRecvAs(Foreground, s, buf)
	}
	o := e.reuseOp()
	o.kind, o.pending, o.role, o.peer, o.buf = recvOp, true, Foreground, s.From, buf
	e.describe(o, s)
	e.receives.Add(&o.entry)
	request := o.request()
	e.mu.Release()
	return request
}

// Wait returns the outcome, cancelling the operation if ctx ends first.
func (r Request) Wait(ctx context.Context) (Status, error) {
	o := r.op
	if o == nil || !o.e.mu.TryLock() {
		return r.wait(ctx)
	}
	e := o.e
	if !r.current() || o.pending || o.awaited || o.failed || o.batch == e.batch {
		e.mu.Release()
		return r.wait(ctx)
	}
	o.recycle()
	from, tag, length, size := o.status.From, o.status.Tag, o.status.Len, o.status.Size
	e.mu.Release()
	return Status{from, tag, length, size}, nil
}

// Frame implements provider.Sink.
func (t *path) Frame(head *provider.Head, body []byte) {
	p, entry := t.peer, t.e.receives.Front()
	if t.stage != established || entry == nil || !wire.IsMessage(head) {
		t.onFrame(head, body)
		return
	}
	seq, ack, space, tag := wire.DecodeMessage(head)
	o, cost, envelope := entry.Value, credit.Cost(len(body)), match.Envelope{Space: space, Tag: tag, Source: p.session}
	if !entry.Matches(envelope) || !t.e.receives.Unclaimed(envelope) ||
		!o.plain(len(body)) || len(body) > bufpool.MaxSize || !p.expects(t, seq) || !p.account.Covers(cost) || !p.plainAck(ack) {
		t.onFrame(head, body)
		return
	}
	t.e.receives.PopFront()
	t.arrived(1, len(body))
	p.account.Arrive(cost)
	p.tickSoon()
	copy(o.fill(p, tag, len(body)), body)
}

// plain reports whether fill would do to finish the op with a message of this size.
func (o *op) plain(size int) bool {
	return o.kind == recvOp && size <= len(o.buf) && !o.queues && !o.asleep && memory.InHeap(o.buf)
}

// fill finishes a receive, and returns where its bytes must be put before unlocking.
func (o *op) fill(from *Peer, tag uint64, size int) []byte {
	buf := o.buf[:size]
	o.pending, o.buf, o.status.From, o.status.Tag, o.status.Len, o.status.Size = false, nil, from, tag, size, size
	return buf
}

// expects reports whether a message is the next in the stream, on the same path as
// the last, with no acknowledgement due and nothing that it could overtake.
func (p *Peer) expects(t *path, seq uint32) bool {
	return t == p.heardOn && p.inbox.Expects(seq) && p.inbox.Next()-p.ackSent < ackEvery && p.inbound.Len() == 0 && !p.closing
}

// plainAck takes in an acknowledgement, if it frees no frame and ends no flush.
func (p *Peer) plainAck(ack uint32) bool {
	return ack == uint32(p.outbox.Acked()) || p.flushes.line.Len() == 0 && p.outbox.AckPassed(ack)
}

// arrived counts messages that came in sequence.
func (t *path) arrived(count, size int) {
	t.peer.inbox.Step(count)
	t.link.MessagesReceived += uint64(count)
	t.link.BytesReceived += uint64(size)
}

// Recv receives a message. When only one peer will do, and no other receive has a
// claim on it, the message goes from the provider to buf with no op in between.
func (e *Endpoint) Recv(ctx context.Context, s Selector, buf []byte) (Status, error) {
	p := s.From
	if p == nil || s.Ignore != 0 || ctx.Err() != nil || !memory.InHeap(buf) || !e.mu.TryLock() {
		return e.RecvAs(ctx, Foreground, s, buf)
	}
	e.catchUp()
	if t := e.mailboxOf(p); t != nil && t.nextIsFor(s, len(buf)) {
		p.tickSoon()
		next := wire.MessageStart(uint32(p.inbox.Next()))
		if head, body := t.mailbox.Take(true); head != nil {
			if ack, ok := wire.IsMessageFor(head, next, s.Space, s.Tag); ok && len(body) <= min(len(buf), bufpool.MaxSize) && p.plainAck(ack) {
				t.arrived(1, len(body))
				p.account.Arrive(credit.Cost(len(body)))
				if !cpu.CopyWords(buf[:len(body)], body) {
					copy(buf, body)
				}
				if e.unattended || e.mu.Wanted() {
					e.unlock()
				} else {
					e.mu.Release()
				}
				return Status{p, s.Tag, len(body), len(body)}, nil
			}
			t.onFrame(head, body)
			e.flush()
		}
	}
	e.unlock()
	return e.RecvAs(ctx, Foreground, s, buf)
}

// nextIsFor reports whether a receive may take the path's next message without a look
// at any other, should the tag agree.
func (t *path) nextIsFor(s Selector, size int) bool {
	p, pattern := t.peer, s.pattern()
	return p.receiving() && t.e.spaces.knownOpen(s.Space) && p.expects(t, uint32(p.inbox.Next())) && p.account.Covers(credit.Cost(min(size, bufpool.MaxSize))) &&
		t.e.messages.Find(&pattern) == nil && !t.e.receives.Claims(pattern.Envelope)
}
