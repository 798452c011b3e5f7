package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Selector says which messages a receive takes.
type Selector struct {
	From               *Peer // nil: any
	Space, Tag, Ignore uint64
}

func (s Selector) pattern() match.Pattern {
	pattern := match.Pattern{Envelope: match.Envelope{Space: s.Space, Tag: s.Tag}, Ignore: s.Ignore}
	if s.From != nil {
		pattern.Source = s.From.session
	}
	return pattern
}

// RecvAs is the general form of Recv.
func (e *Endpoint) RecvAs(ctx context.Context, role Role, s Selector, buf []byte) (Status, error) {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, buf)
	o.role = role
	e.post(o, s, ctx.Err())
	return e.run(ctx, o)
}

// PostRecvAs is the general form of PostRecv.
func (e *Endpoint) PostRecvAs(role Role, s Selector, buf []byte) Request {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, buf)
	o.role = role
	if e.post(o, s, nil); o.pending && !o.entry.Queued() {
		e.flush() // so that a large message starts to move while the caller computes
	}
	return o.request()
}

func (p *Peer) receiving() bool { return p.started && p.err == nil && !p.closing }

// describe fills in what a receive matches, and its place in the order.
func (e *Endpoint) describe(o *op, s Selector) {
	e.order++
	entry := &o.entry
	entry.Space, entry.Tag, entry.Ignore, entry.Source, entry.Order = s.Space, s.Tag, s.Ignore, match.AnySource, e.order
	if s.From != nil {
		entry.Source = s.From.session
	}
}

// post starts a receive or a claim, unless it is to fail with refusal.
func (e *Endpoint) post(o *op, s Selector, refusal error) {
	p := s.From
	if p != nil && p.e != e {
		o.peer, refusal = nil, errForeignPeer
	}
	if refusal != nil {
		o.finish(refusal)
		return
	}
	switch e.describe(o, s); {
	case !e.mustWait(o):
	case e.receives.Len() >= maxReceives:
		o.finish(errTooManyReceives)
	default:
		if e.receives.Add(&o.entry); p != nil && !p.started {
			p.start()
		}
	}
}

// mustWait gives a receive the oldest message that it matches, or fails it if
// none can come. It reports true if it could do neither.
func (e *Endpoint) mustWait(o *op) bool {
	if m := e.findMessage(&o.entry.Pattern); m != nil {
		e.messages.Remove(&m.entry)
		m.deliver(o)
		return false
	}
	err := e.whyNoneCanCome(o.peer, o.entry.Space)
	if err != nil {
		o.finish(err)
	}
	return err == nil
}

// whyNoneCanCome is nil while a message may yet come from the peer or, for nil, from any.
func (e *Endpoint) whyNoneCanCome(p *Peer, space uint64) error {
	switch {
	case e.closing || !e.spaces.isOpen(space) || p != nil && p.closing:
		return ErrClosed
	case p != nil:
		return p.err
	}
	return nil
}

// findMessage returns the oldest waiting message that matches. One whose bytes
// were lost with its sender fails a receive from that sender, rather than leave
// a silent gap, but receives from anyone carry on past it.
func (e *Endpoint) findMessage(pattern *match.Pattern) *message {
	for {
		entry := e.messages.Find(pattern)
		if entry == nil {
			return nil
		}
		if entry.Value.lost == nil || pattern.Source != match.AnySource {
			return entry.Value
		}
		e.messages.Remove(entry)
		entry.Value.free()
	}
}

// onMessage takes in a message that came with its bytes.
func (p *Peer) onMessage(space, tag uint64, body []byte) {
	e, cost := p.e, credit.Cost(len(body))
	if len(body) > bufpool.MaxSize {
		p.expel("it sent an oversized message")
		return
	}
	if !p.account.Arrive(cost) {
		p.expel(overspent)
		return
	}
	if p.closing {
		return
	}
	e.order++
	entry := e.receives.Take(match.Envelope{Space: space, Tag: tag, Source: p.session})
	if entry != nil && entry.Value.kind == recvOp {
		o := entry.Value
		p.noteTaken(o, match.Envelope{Space: space, Tag: tag, Source: p.session}, e.order)
		o.receive(Status{From: p, Tag: tag, Size: len(body)}, body)
	} else {
		m := p.newMessage(space, tag, len(body), cost)
		m.body = e.buffers.Clone(body)
		m.offerTo(entry)
	}
	p.grantCredit()
}

const overspent = "it sent more than its credit"

// receive finishes a receive with a message that came with its bytes.
func (o *op) receive(status Status, body []byte) {
	if !memory.Copy(o.buf, body) {
		o.finish(errFaultHere)
		return
	}
	status.Len = min(len(o.buf), len(body))
	o.finishRecv(status)
}

func (o *op) finishRecv(status Status) {
	o.status = status
	if status.Len < status.Size {
		o.finish(fmt.Errorf("%w: it has %d bytes and the buffer %d", ErrTruncated, status.Size, status.Len))
		return
	}
	o.finish(nil)
}

func (p *Peer) grantCredit() {
	if !p.account.Low() || p.closing {
		return
	}
	grant, ok := p.account.Review(p.e.now)
	if !ok {
		return
	}
	h := wire.Header{Kind: wire.Credit, A: uint64(grant.Payloads), B: uint64(grant.Announcements)}
	if grant.Tight {
		h.Flags = wire.Tight
	}
	p.control(h, nil)
	// Its sender may be stalled, and a caller who is draining a backlog never waits.
	p.flushPaths()
	if grant.Tight && !p.warned {
		p.warned = true
		p.log.Warn("the budget for unmatched messages is spent, so this peer's sends now wait; "+
			"post receives sooner or raise WEFT_UNMATCHED_BUDGET", "bytes", p.account.Held())
	}
}

// stopReceiving ends what we were receiving from a peer that has ended or that we are closing.
func (p *Peer) stopReceiving() {
	e, cause := p.e, p.err
	if p.closing {
		cause = ErrClosed
	}
	whole := p.tally.unmatched.Messages
	for _, m := range p.announced {
		if m != nil {
			m.lost = cmp.Or(m.lost, cause)
			whole--
		}
	}
	p.announced = nil
	e.failProbes(func() *probeEntry { return e.probes.From(p.session) }, cause)
	e.failReceives(func() *receiveEntry { return e.receives.From(p.session) }, cause)
	// An announcement whose bytes are lost only marks a gap. With no message after it, a
	// receive from the peer fails just the same without it.
	if p.closing || whole == 0 && e.budget.Overdrawn() {
		e.dropMessages(p)
	}
	p.stopServing(nil)
	for o := range p.inbound.All() {
		p.interrupt(o)
	}
}

type receiveEntry = match.Entry[*op]

// failReceives fails the posted receives that next gives, until it gives nil.
func (e *Endpoint) failReceives(next func() *receiveEntry, cause error) {
	for entry := next(); entry != nil; entry = next() {
		e.receives.Remove(entry)
		entry.Value.finish(cause)
	}
}

// each returns a function that gives the entries in turn, and then nil.
func each[E any](entries []*E) func() *E {
	return func() (entry *E) {
		if len(entries) > 0 {
			entry, entries = entries[0], entries[1:]
		}
		return entry
	}
}

// dropMessages drops the waiting messages from the peer or, for nil, all of them.
func (e *Endpoint) dropMessages(from *Peer) {
	next := func() *match.Entry[*message] { return e.messages.From(from.session) }
	if from == nil {
		next = each(e.messages.All())
	} else if from.tally.unmatched.Messages == 0 {
		return
	}
	for entry := next(); entry != nil; entry = next() {
		e.messages.Remove(entry)
		entry.Value.free()
	}
}
