package engine

import (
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
	case o.cancelled != nil && (o.claim != nil || !x.overtaken && !p.overtaken(x.message)):
		p.putBack(o)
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
	o.transfer.overtaken, o.transfer.insisting = true, true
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
	switch {
	case o.claim != nil || o.peer != nil && (p.err != nil || p.closing):
		o.finish(cause) // even if it was cancelled, which would say that nothing is missing
	case o.cancelled != nil:
		o.finish(o.cancelled)
	case p.e.mustWait(o):
		p.e.receives.Restore(&o.entry)
	}
}

// maxCompared bounds the fetches that a wildcard's match is compared with. Beyond
// it, the match counts as overtaking all of those in its space.
const maxCompared = 256

// noteMatch remembers that a receive has taken the message with this Order, for
// as long as an earlier message might be put back.
func (p *Peer) noteMatch(o *op, order uint64) {
	if p.inbound.Len() == 0 {
		return
	}
	if o.entry.Ignore != 0 && p.inbound.Len() <= maxCompared {
		for earlier := range p.inbound.All() {
			if m := earlier.transfer.message; m != nil && m.entry.Order < order && o.entry.Matches(m.entry.Envelope) {
				earlier.transfer.overtaken = true
			}
		}
		return
	}
	if p.matched == nil {
		p.matched = new([32]uint64)
	}
	latest := p.matchedBy(o.entry.Space, o.entry.Tag, o.entry.Ignore != 0)
	*latest = max(*latest, order)
}

func (p *Peer) matchedBy(space, tag uint64, wildcard bool) *uint64 {
	if wildcard {
		tag = 1 << 40 // any tag would do; programs rarely use this one
	}
	const golden = 0x9e3779b97f4a7c15
	return &p.matched[(space+tag)*golden>>59]
}

// overtaken reports whether a later message has gone to a receive that would
// have taken this one, so that putting it back would break their order.
func (p *Peer) overtaken(m *message) bool {
	return p.matched != nil &&
		max(*p.matchedBy(m.entry.Space, m.entry.Tag, false), *p.matchedBy(m.entry.Space, 0, true)) > m.entry.Order
}
