package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
)

// A fetch can be cancelled by either side after its message has matched. This file
// returns the message or the receive to its place, so that neither order is broken.

func (p *Peer) onWithdraw(h *wire.Header) {
	i := slots.Index(h.A)
	if i >= len(p.announced) || p.announced[i] == nil || p.announced[i].transfer != h.A {
		return // it was received first
	}
	m := p.announced[i]
	p.announced[i], m.lost = nil, ErrWithdrawn
	if h.Flags == wire.Fault {
		m.lost = errFaultThere
	}
	if m.taker != nil {
		p.interrupt(m.taker)
	} else if m.entry.Queued() {
		p.e.messages.Remove(&m.entry)
		m.free()
	}
}

func (p *Peer) fetchInterrupted(o *op) {
	switch x := &o.transfer; {
	case x.message.lost != nil:
		p.rematch(o)
	case x.aborted:
		p.noteFetched(o)
		m := p.detach(o)
		p.finishSend(m, cmp.Or(flagFor(o.cancelled), wire.Declined))
		m.free()
		o.finish(o.cancelled)
	case o.cancelled != nil && o.claim != nil:
		p.putBack(o)
	case o.cancelled != nil && !x.message.overtaken:
		p.hold(o)
	default:
		p.carryOn(o)
	}
}

// abortFetch fails a receive and the send that it has matched.
func (p *Peer) abortFetch(o *op, cause error) {
	o.cancelled, o.transfer.aborted = cause, true
	p.interrupt(o)
}

func flagFor(cause error) uint8 {
	if errors.Is(cause, ErrFault) {
		return wire.Fault
	}
	return 0
}

// carryOn resumes a fetch that was interrupted and cannot end.
func (p *Peer) carryOn(o *op) {
	switch x := &o.transfer; {
	case o.cancelled != nil && x.message.body != nil && !x.insisting:
		p.insist(o)
	case !x.wanted:
		p.want(o)
	}
}

// insist finishes a receive that cannot be cancelled by reading its message afresh,
// which needs no help from a sender that may be stopped.
func (p *Peer) insist(o *op) {
	m := p.pause(o)
	o.transfer.insisting = true
	p.fetch(o, m)
}

// pause is detach, for a message that is still to be received.
func (p *Peer) pause(o *op) *message {
	wanted := o.transfer.wanted
	m := p.detach(o)
	if wanted {
		p.control(wire.Header{Kind: wire.Pause, A: m.transfer}, nil)
	}
	return m
}

// putBack cancels a receive and returns its message to the place it had.
func (p *Peer) putBack(o *op) {
	if m := p.pause(o); o.claim != nil {
		o.claim.message = m
	} else {
		m.offerTo(p.e.receives.Take(m.entry.Envelope))
	}
	o.finish(o.cancelled)
}

// rematch returns a receive whose message is lost to the place it had, unless
// only that sender would have done.
func (p *Peer) rematch(o *op) {
	m := p.detach(o)
	cause := m.lost
	m.free()
	p.reviewSoon()
	switch {
	case o.claim != nil || errors.Is(cause, ErrFault) || o.peer != nil && (p.err != nil || p.closing):
		o.finish(cause) // even if it was cancelled, which would say that nothing is missing
	case o.cancelled != nil:
		o.finish(o.cancelled)
	case p.e.mustWait(o):
		p.e.receives.Restore(&o.entry)
	}
}

// maxPromptReview bounds the fetches that each cancellation may cost a look at. With
// more, cancellations wait for the next tick and share the look.
const maxPromptReview = 256

// hold lists a cancelled fetch for review.
func (p *Peer) hold(o *op) {
	if !o.transfer.held {
		o.transfer.held = true
		p.cancelled++
	}
	p.reviewSoon()
}

func (p *Peer) reviewSoon() {
	if p.cancelled > 0 {
		p.reviewDue = true
		p.flushSoon()
		p.tickSoon()
	}
}

// A review is the scratch memory of reviewCancelled.
type review struct {
	fetches []*op
	staying match.History
}

// reviewCancelled puts back the message of each cancelled fetch, unless a later one has
// gone, or is going, to a receive that would have taken it.
func (p *Peer) reviewCancelled() {
	p.reviewDue = false
	p.markOvertaken()
	r := &p.e.review
	for o := range p.inbound.All() {
		if o.transfer.message != nil && o.claim == nil {
			r.fetches = append(r.fetches, o)
		}
	}
	slices.SortFunc(r.fetches, func(a, b *op) int {
		return cmp.Compare(a.transfer.message.entry.Order, b.transfer.message.entry.Order)
	})
	for i, o := range slices.Backward(r.fetches) {
		x, m := &o.transfer, &o.transfer.message.entry
		stopped := x.held && x.reading == 0 && !x.pulling
		if stopped && !x.message.overtaken && !r.staying.Overtook(m.Envelope, m.Order) {
			continue
		}
		r.staying.Add(m.Envelope, m.Order, o.entry.Ignore)
		r.fetches[i] = nil
		if stopped {
			p.carryOn(o)
		}
	}
	for _, o := range r.fetches {
		if o != nil {
			p.putBack(o)
		}
	}
	r.staying.Clear()
	r.fetches = slices.Delete(r.fetches, 0, len(r.fetches))
}

// noteTaken records that a receive has a message for good, while an earlier one might be put back.
func (p *Peer) noteTaken(o *op, message match.Envelope, order uint64) {
	if p.inbound.Len() == 0 {
		return
	}
	p.taken.Add(message, order, o.entry.Ignore)
	if p.taken.Len() > 2*p.inbound.Len()+64 {
		p.markOvertaken()
	}
}

func (p *Peer) noteFetched(o *op) {
	if m := o.transfer.message; o.claim == nil && p.inbound.Len() > 1 {
		p.noteTaken(o, m.entry.Envelope, m.entry.Order)
	}
}

// markOvertaken moves what the history says to the messages that it concerns, and clears it.
func (p *Peer) markOvertaken() {
	for o := range p.inbound.All() {
		if m := o.transfer.message; m != nil && p.taken.Overtook(m.entry.Envelope, m.entry.Order) {
			m.overtaken = true
		}
	}
	p.taken.Clear()
}
