package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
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

	taken     match.History // by receives that have ended, while earlier messages are being fetched
	cancelled int           // fetches that wait for a review, or that one has left waiting
	reviewDue bool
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
	p.noteFetched(o)
	m := p.detach(o)
	if long && !p.tuner.Idle() {
		p.endSpell()
	}
	status := m.status()
	status.Len = length
	p.finishSend(m, 0)
	m.free()
	o.finishRecv(status)
}

// finishSend tells the sender of an announced message how it has ended.
func (p *Peer) finishSend(m *message, flags uint8) {
	p.control(wire.Header{Kind: wire.Finished, Flags: flags, A: m.transfer}, nil)
	p.lastFinished = p.outbox.Next()
}

func (p *Peer) endSpell() {
	p.e.readClock()
	p.tuner.End(p.e.now)
}

// detach parts a receive from its message.
func (p *Peer) detach(o *op) *message {
	m := o.transfer.message
	if o.transfer.held {
		p.cancelled--
	}
	p.endInbound(o)
	if p.inbound.Len() == 0 {
		p.taken.Clear()
	}
	o.memory.reset()
	m.taker = nil
	return m
}
