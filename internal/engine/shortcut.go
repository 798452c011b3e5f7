package engine

import (
	"context"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A small message on shm has about 50 ns a side, and a call costs 3 of them, or twice that
// with values to save across it. So each entry point here checks for the usual case,
// deals with that mostly by helpers that inline, and otherwise ends in the general
// function. It does nothing that the general one would not.
//
// Each says what `weft bench --pin` loses without it, for 8 bytes on shm unless it says otherwise.

// A ringConn is a lossless connection over a ring in memory, so quick that the engine's own
// calls are most of a small message's cost. It is not in package provider, since only shm
// has shown that its shape is right.
type ringConn interface {
	// Room returns the longest body, up to want, that the next Send is sure to take
	// unless the connection ends first, or zero.
	Room(want int) int

	// Take returns the frame that Poll would next have passed to the Sink, or a nil
	// head. With wait, it looks for a microsecond or two. The head and body hold
	// until the next Take or Poll.
	Take(wait bool) (head *provider.Head, body []byte)
}

// undisturbed reports whether lock would have nothing to do but take the mutex. Nor then
// has unlock, for a caller that does not poll.
func (e *Endpoint) undisturbed() bool { return !e.backgroundAsleep && e.bundle.to == nil }

// Send sends a message and waits until data is free. Without it, latency is 18% longer.
func (p *Peer) Send(ctx context.Context, space, tag uint64, data []byte) error {
	e := p.e
	if !memory.InHeap(data) {
		return p.send(ctx, space, tag, data)
	}
	if ctx.Err() != nil || !e.mu.TryLock() {
		return p.send(ctx, space, tag, data)
	}
	if c := p.paths.Primary; e.undisturbed() && p.out.idle() && p.canSendLossless(len(data)) {
		wire.EncodeMessage(&e.host.Head, uint32(p.stream.Released()), uint32(p.stream.Received()), space, tag)
		if c.Driver.Send(&e.host.Head, data) {
			c.Driver.Flush()
			p.sentLossless(1, len(data), credit.Cost(len(data)))
			e.mu.Unlock()
			return nil
		}
		c.Blocked = true
	}
	e.mu.Unlock()
	return p.send(ctx, space, tag, data)
}

// canSendLossless reports whether a message can go with its bytes now, and no copy be kept.
func (p *Peer) canSendLossless(size int) bool {
	c := p.paths.Primary
	return c != nil && c.Lossless && !c.Blocked && p.stream.Kept() == 0 && size <= p.paths.EagerLimit && p.out.credit.Ample()
}

// sentLossless accounts for such messages.
func (p *Peer) sentLossless(count, size, cost int) {
	p.out.lastMessage = p.stream.SentLossless(count)
	p.out.credit.Spend(cost)
	p.paths.Primary.Counts.Sent(count, size)
}

// PostSend starts a send. Without it the rate is 63% lower.
func (p *Peer) PostSend(space, tag uint64, data []byte) Request {
	e := p.e
	if !memory.InHeap(data) {
		return p.PostSendAs(Foreground, space, tag, data, false)
	}
	locked := e.mu.TryLock()
	if !locked || !e.bundle.takes(p, space, 0, len(data)) || e.freeOps == nil {
		return p.postSmall(locked, space, tag, data)
	}
	request := p.completedSend(tag, len(data))
	dst := e.bundle.add(tag, len(data))
	if !cpu.CopyWords(dst, data) {
		e.bundle.rebate += credit.Rebate(len(data))
		copy(dst, data)
	}
	e.mu.Release()
	return request
}

// postSmall is the rest of PostSend: it opens a bundle, or sends the message alone.
func (p *Peer) postSmall(locked bool, space, tag uint64, data []byte) Request {
	e, b := p.e, &p.e.bundle
	if !locked {
		e.mu.Lock()
	}
	takes := b.takes(p, space, 0, len(data))
	if !takes {
		b.seal()
	}
	ready := e.freeOps != nil && (takes || !e.backgroundAsleep && p.out.idle())
	switch {
	case ready && (takes || p.task.Dirty && b.open(p, space, 0, len(data))):
		b.put(tag, data)
	case ready && p.out.sendEager(Foreground, space, tag, data, !p.task.Dirty):
		p.task.MarkDirty()
	default:
		e.mu.Unlock()
		return p.PostSendAs(Foreground, space, tag, data, false)
	}
	request := p.completedSend(tag, len(data))
	e.mu.Unlock()
	return request
}

// TrySend is a PostSendv that has completed, or else reports false and does nothing.
// It spares the libfabric provider a request for each message.
func (p *Peer) TrySend(space, tag, data uint64, body []byte) bool {
	e, b, safe := p.e, &p.e.bundle, memory.Safe(body)
	e.mu.Lock()
	if safe && b.takes(p, space, data, len(body)) {
		b.put(tag, body)
		e.mu.Unlock()
		return true
	}
	b.seal()
	now := !p.task.Dirty
	sent := !e.backgroundAsleep && p.out.idle()
	switch {
	case !sent:
	case safe && (!now || p.ring != nil) && b.open(p, space, data, len(body)):
		b.put(tag, body)
		if now {
			b.seal()
			p.paths.Flush()
		}
	case safe && data == 0:
		sent = p.out.sendEager(Foreground, space, tag, body, now)
	default:
		sent = p.out.sendCopied(space, tag, data, body, now)
	}
	if sent {
		p.task.MarkDirty()
	}
	e.mu.Unlock()
	return sent
}

func (p *Peer) completedSend(tag uint64, size int) Request {
	o := p.e.reuseOp()
	o.batch, o.status.From, o.status.Tag, o.status.Len, o.status.Size, o.status.Data = p.e.batch, p, tag, size, size, 0
	return o.request()
}

// PostRecv starts a receive. Without it the rate is 31% lower.
func (e *Endpoint) PostRecv(s Selector, buf []byte) Request {
	if !memory.InHeap(buf) || !e.mu.TryLock() {
		return e.PostRecvAs(Foreground, s, buf)
	}
	m := &e.matcher
	if p := s.From; e.backgroundAsleep || e.freeOps == nil || !m.messages.Empty() || e.closing || m.receives.Len() >= maxReceives ||
		!m.spaces.knownOpen(s.Space) || p != nil && p.in.openOn != e {
		e.mu.Release()
		return e.PostRecvAs(Foreground, s, buf)
	}
	o := e.reuseOp()
	o.kind, o.role, o.pending, o.peer, o.buf = recvOp, Foreground, true, s.From, buf
	m.describe(o, s)
	m.receives.Add(&o.entry)
	request := o.request()
	e.mu.Release()
	return request
}

// TryWait takes the outcome of a request that has plainly succeeded. Without it the rate is 44% lower.
// It gives the fields apart, since copying a whole Status waits for every store to the ring, and costs a third.
func (r Request) TryWait() (from *Peer, tag uint64, length, size int, data uint64, ok bool) {
	o := r.op
	if o == nil || !o.e.mu.TryLock() {
		return nil, 0, 0, 0, 0, false
	}
	e := o.e
	ok = r.current() && !o.pending && !o.awaited && !o.unusual && o.batch != e.batch
	if ok {
		o.recycle()
		from, tag, length, size, data = o.status.From, o.status.Tag, o.status.Len, o.status.Size, o.status.Data
	}
	e.mu.Release()
	return from, tag, length, size, data, ok
}

// Notify sends the request's outcome to q. It leaves a bundle open, or each would hold one message.
func (r Request) Notify(q *Queue, id uint64) {
	o := r.op
	if o == nil || o.e != q.endpoint.Load() || !o.e.mu.TryLock() {
		r.notify(q, id)
		return
	}
	if !r.current() || o.awaited || q.waiters.line.Len() > 0 {
		o.e.mu.Release()
		r.notify(q, id)
		return
	}
	q.take(o, id)
	o.e.mu.Release()
}

// Frame implements provider.Sink. Without it the rate is 15% lower on tcp, and 10% at 1 KiB on shm.
func (c *conn) Frame(head *provider.Head, body []byte) {
	p, receives := c.peer, &c.e.matcher.receives
	entry := receives.Front()
	if !c.Established() || entry == nil || !wire.IsMessage(head) {
		c.onFrame(head, body)
		return
	}
	seq, ack, space, tag := wire.DecodeMessage(head)
	o, cost, envelope := entry.Value, credit.Cost(len(body)), match.Envelope{Space: space, Tag: tag, Source: p.session.Ours}
	if !entry.Matches(envelope) || !receives.Unclaimed(envelope) || !o.canFill(len(body)) || len(body) > bufpool.MaxSize ||
		!p.in.canSkipChecks(cost) || !p.stream.Expects(&c.Conn, seq) || !p.tryAck(ack) {
		c.onFrame(head, body)
		return
	}
	receives.PopFront()
	p.arrived(c, 1, len(body), cost)
	p.task.TickSoon()
	copy(o.fill(p, tag, len(body)), body)
	if o.queued {
		o.queue.push(o)
	}
}

// canFill reports whether fill would do to finish the op with a message of this size.
func (o *op) canFill(size int) bool { return size <= len(o.buf) && !o.unusual }

// fill finishes a receive, and returns where its bytes must be put before unlocking.
func (o *op) fill(from *Peer, tag uint64, size int) []byte {
	buf := o.buf[:size]
	o.pending, o.buf, o.status.From, o.status.Tag, o.status.Len, o.status.Size, o.status.Data = false, nil, from, tag, size, size, 0
	return buf
}

// canSkipChecks reports whether messages of this cost would overtake no fetch, and need no new grant.
func (r *receiver) canSkipChecks(cost int) bool {
	return r.openOn != nil && r.fetches == 0 && r.credit.Covers(cost)
}

// tryAck takes in an acknowledgement, if it frees no frame and ends no flush.
func (p *Peer) tryAck(ack uint32) bool {
	return p.stream.TryAck(ack, p.out.flushes.line.Len() == 0)
}

// arrived accounts for messages that came in sequence.
func (p *Peer) arrived(c *conn, count, size, cost int) {
	p.stream.Step(count)
	p.in.credit.Arrive(cost)
	c.Counts.Received(count, size)
}

// TryRecv receives a plain message, or leaves that to RecvAs. When only one peer will do, and no other receive has a
// claim on it, the message goes from the ring to buf with no op in between. It takes only a message
// with exactly s.Tag, whatever s ignores. Without it, latency is 32% longer.
func (e *Endpoint) TryRecv(ctx context.Context, s Selector, buf []byte) (length int, ok bool) {
	p := s.From
	if p == nil || ctx.Err() != nil || !memory.InHeap(buf) || !e.mu.TryLock() {
		return 0, false
	}
	e.bundle.seal()
	c, m := e.ringToWatch(p), &e.matcher
	room := min(len(buf), bufpool.MaxSize)
	if c != nil && p.in.canSkipChecks(credit.Cost(room)) && p.stream.Expects(&c.Conn, uint32(p.stream.Received())) &&
		m.spaces.knownOpen(s.Space) && (m.messages.Empty() && m.receives.Len() == 0 || m.noRivalFor(s)) {
		p.task.TickSoon()
		next := wire.MessageStart(uint32(p.stream.Received()))
		head, body := c.ring.Take(true)
		if head != nil {
			if ack, ok := wire.IsMessageFor(head, next, s.Space, s.Tag); ok && len(body) <= room && p.tryAck(ack) {
				p.arrived(c, 1, len(body), credit.Cost(len(body)))
				if !cpu.CopyWords(buf[:len(body)], body) {
					copy(buf, body)
				}
				if e.unattended || e.mu.Wanted() {
					e.unlock()
				} else {
					e.mu.Release()
				}
				return len(body), true
			}
			c.onFrame(head, body)
			e.flush()
		}
	}
	e.mu.Unlock() // RecvAs hands over
	return 0, false
}

// noRivalFor reports whether a receive may take its peer's next message without a look at
// any other, should the tag agree.
func (m *matcher) noRivalFor(s Selector) bool {
	pattern := s.pattern()
	return m.messages.Find(&pattern) == nil && !m.receives.Claims(pattern.Envelope)
}

// A waiter takes this many bursts of frames from one peer before it looks at the others.
const maxBursts, maxBurst = 4, 16

// watchRing waits for one peer alone to end an op, briefly, if it has a ring. Without it the rate is 8% lower.
func (e *Endpoint) watchRing(o *op, p *Peer) {
	for bursts := 0; o.pending && bursts < maxBursts; bursts++ {
		c := e.ringToWatch(p)
		if c == nil || !o.pending {
			return
		}
		head, body := c.ring.Take(true)
		if head == nil {
			return
		}
		// Other receives' messages are cheaper to take now than by a wait for each.
		for n := 1; head != nil; n++ {
			c.Frame(head, body)
			if n == maxBurst || e.matcher.receives.Front() == nil {
				break
			}
			head, body = c.ring.Take(false)
		}
		e.flush()
	}
}

// ringToWatch returns the connection from which a waiter may take the peer's next frame,
// or nil. The waiter does its share of the polling here, while that frame is on its way.
func (e *Endpoint) ringToWatch(p *Peer) *conn {
	if p.e != e || p.ring == nil || !e.undisturbed() || e.spinning || e.armed || e.yieldsLeft > 0 {
		return nil
	}
	e.callerPolled = true
	if (e.passes+1)%passesPerClock == 0 {
		e.progress(false)
	} else {
		e.passes++
		e.flush()
	}
	if e.waking > 0 || len(e.loop.Dirty)|e.loop.Unfinished != 0 {
		return nil
	}
	return p.ring
}
