package engine

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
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

func (e *Endpoint) recv(ctx context.Context, s Selector, buf []byte) (Status, error) {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, buf)
	e.post(o, s, ctx.Err())
	return e.run(ctx, o)
}

func (e *Endpoint) postRecv(s Selector, buf []byte) Request {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, buf)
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
	err := e.whyNoneCanCome(o.peer)
	if err != nil {
		o.finish(err)
	}
	return err == nil
}

// whyNoneCanCome is nil while a message may yet come from the peer or, for nil, from any.
func (e *Endpoint) whyNoneCanCome(p *Peer) error {
	switch {
	case e.closing || p != nil && p.closing:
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
		p.noteMatch(o, e.order)
		o.finishRecv(Status{From: p, Tag: tag, Len: copy(o.buf, body), Size: len(body)})
	} else {
		m := p.newMessage(space, tag, len(body), cost)
		m.body = e.buffers.Clone(body)
		m.offerTo(entry)
	}
	p.grantCredit()
}

const overspent = "it sent more than its credit"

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
	for _, m := range p.announced {
		if m != nil && m.lost == nil {
			m.lost = cause
		}
	}
	p.announced = nil
	if !e.closing { // which has done both for every peer at once
		e.failReceives(p, cause)
		if p.closing {
			e.dropMessages(p)
		}
	}
	p.stopServing(nil)
	for o := range p.inbound.All() {
		p.interrupt(o)
	}
}

// failReceives fails the posted receives that name the peer or, for nil, all of them.
func (e *Endpoint) failReceives(from *Peer, cause error) {
	e.failProbes(from, cause)
	for _, entry := range e.receives.All() {
		if from == nil || entry.Value.peer == from {
			e.receives.Remove(entry)
			entry.Value.finish(cause)
		}
	}
}

// dropMessages drops the waiting messages from the peer or, for nil, all of them.
func (e *Endpoint) dropMessages(from *Peer) {
	for _, entry := range e.messages.All() {
		if from == nil || entry.Value.from == from {
			e.messages.Remove(entry)
			entry.Value.free()
		}
	}
}
