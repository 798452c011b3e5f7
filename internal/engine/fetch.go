package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/tuner"
	"github.com/weft-fabric/weft/internal/wire"
)

// A receiver is the messages that a peer has for us.
type receiver struct {
	account   credit.Account
	warned    bool       // of the budget
	announced []*message // by the index of the sender's transfer
	inbound   slots.Table[*op]
	tuner     tuner.Tuner

	// The Order of the latest message to match, by a hash of what its receive
	// asked for. A collision only makes a cancellation lose to completion.
	matched *[32]uint64
}

// onAnnounce takes in a message whose bytes are still with its sender.
func (p *Peer) onAnnounce(h *wire.Header, body []byte) {
	var keys [wire.MaxKeys]wire.PathKey
	r := wire.NewReader(body)
	offer := r.Offer(keys[:0])
	i := slots.Index(offer.Transfer)
	if !r.Done() || i >= 2*maxTransfers || i < len(p.announced) && p.announced[i] != nil {
		p.expel("it sent a malformed announcement")
		return
	}
	if !p.account.Arrive(credit.Overhead) {
		p.expel(overspent)
	}
	if p.err != nil || p.closing {
		return
	}
	p.e.order++
	m := p.newMessage(h.A, h.B, offer.Size, credit.Overhead)
	if m.transfer = offer.Transfer; len(offer.Keys) > 0 {
		m.body = p.e.buffers.Clone(body)
	}
	for len(p.announced) <= i {
		p.announced = append(p.announced, nil)
	}
	p.announced[i] = m
	m.offerTo(p.e.receives.Take(m.entry.Envelope))
	p.grantCredit()
}

// fetch brings an announced message into the receive that it has matched.
func (p *Peer) fetch(o *op, m *message) {
	x := &o.transfer
	x.message, x.theirs, m.taker = m, m.transfer, o
	if m.body != nil {
		r := wire.NewReader(m.body)
		x.keys = r.Offer(x.keys).Keys
	}
	o.memory.add(o.buf[:min(m.size, len(o.buf))], 0)
	if len(x.keys) > 0 && o.cancelled == nil && p.betterPushed(o.memory.size) {
		x.keys = x.keys[:0]
	}
	p.startInbound(o)
}

// betterPushed reports whether a message that could be read directly would come
// sooner in chunks. That is so only where frames are as cheap as memory.
func (p *Peer) betterPushed(size int) bool {
	if t := p.primary; t == nil || t.mailbox == nil || size == 0 || size > tuner.MaxSize {
		return false
	}
	if p.tuner.Idle() {
		p.e.readClock()
		p.tuner.Begin(p.e.now, size)
	}
	return p.tuner.Way() == tuner.Push
}

func (p *Peer) fetched(o *op) {
	length := o.memory.size
	long := !p.tuner.Idle() && p.tuner.Arrived(length)
	m := p.detach(o)
	if long && !p.tuner.Idle() {
		p.endSpell()
	}
	status := m.status()
	status.Len = length
	p.control(wire.Header{Kind: wire.Finished, A: m.transfer}, nil)
	p.lastFinished = p.outbox.Next()
	m.free()
	o.finishRecv(status)
}

func (p *Peer) endSpell() {
	p.e.readClock()
	p.tuner.End(p.e.now)
}

// detach parts a receive from its message.
func (p *Peer) detach(o *op) *message {
	m := o.transfer.message
	p.endInbound(o)
	o.memory.reset()
	m.taker = nil
	return m
}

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
