package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
)

// maxPieces bounds the memory that scattered chunks can cost a receive.
const maxPieces = 1 << 16

// A receiver is the messages that a peer has for us.
type receiver struct {
	account   credit.Account
	warned    bool       // of the budget
	announced []*message // by the index of the sender's transfer
	inbound   slots.Table[*op]

	// The Order of the latest message to match, by a hash of what its receive
	// asked for. A collision only makes a cancellation lose to completion.
	matched *[32]uint64
}

// onAnnounce takes in a message whose bytes are still with its sender.
func (p *Peer) onAnnounce(h *wire.Header, body []byte) {
	offer, ok := wire.ParseOffer(body)
	i := slots.Index(offer.Transfer)
	if !ok || offer.Transfer == 0 || i >= maxTransfers || i < len(p.announced) && p.announced[i] != nil {
		p.expel("it sent a malformed announcement")
		return
	}
	if !p.charge(credit.Overhead) {
		return
	}
	p.e.order++
	m := p.newMessage(h, offer.Size, credit.Overhead)
	m.transfer, m.key, m.keyPath = offer.Transfer, offer.Key, h.Path
	for len(p.announced) <= i {
		p.announced = append(p.announced, nil)
	}
	p.announced[i] = m
	m.offerTo(p.e.receives.Take(m.entry.Envelope))
	p.grantCredit()
}

// fetch brings an announced message into the receive that it has matched: by
// reading the sender's memory if a path can, and otherwise by asking for it.
func (p *Peer) fetch(o *op, m *message) {
	x := &o.transfer
	x.message, x.length, m.taker = m, min(m.size, len(o.buf)), o
	x.id = p.inbound.Add(o)
	if x.length == 0 {
		p.fetched(o)
		return
	}
	if t := p.pathByID(m.keyPath); t != nil && t.direct != nil {
		x.direct = t
		p.e.reads++
		t.direct.Read(o.buf[:x.length], m.key, x.id)
		return
	}
	p.want(o)
}

func (p *Peer) want(o *op) {
	x := &o.transfer
	p.control(wire.Header{Kind: wire.Want, A: x.message.transfer, B: x.id}, wire.AppendLength(p.e.body[:0], x.length))
	x.wanted = true
	p.tickSoon()
}

func (p *Peer) onReadDone(id uint64, err error) {
	o, ok := p.inbound.Get(id)
	if !ok || o.transfer.direct == nil {
		return
	}
	p.e.reads--
	o.transfer.direct = nil
	if err == nil {
		p.fetched(o)
		return
	}
	if o.cancelled == nil {
		o.transfer.message.keyPath = 0
	}
	p.interrupt(o)
}

// landing returns the part of a receive's buffer that a chunk fills, or nil if
// the chunk is too late: from a path that stalled, for a transfer that has ended.
func (p *Peer) landing(h *wire.Header, size int) (*op, []byte) {
	o, ok := p.inbound.Get(h.A)
	if !ok {
		return nil, nil
	}
	x := &o.transfer
	if !x.wanted || size > x.length || h.B > uint64(x.length-size) || x.arrived.Pieces() > maxPieces {
		p.expel("it sent a chunk that was not asked for")
		return nil, nil
	}
	return o, o.buf[h.B : int(h.B)+size]
}

// onChunk records a chunk that has been placed, or thrown away if o is nil.
func (p *Peer) onChunk(t *path, o *op, h *wire.Header, size int) {
	if !t.lossless {
		t.post(wire.Header{Kind: wire.ChunkAck, A: h.A, B: h.B}, nil)
	}
	if o == nil || p.err != nil {
		return
	}
	x := &o.transfer
	if x.arrived.Add(int(h.B), int(h.B)+size); x.arrived.Prefix() == x.length {
		p.fetched(o)
	}
}

func (p *Peer) fetched(o *op) {
	length := o.transfer.length
	m := p.detach(o)
	status := m.status()
	status.Len = length
	p.control(wire.Header{Kind: wire.Finished, A: m.transfer}, nil)
	p.lastFinished = p.outbox.Next()
	m.free()
	o.finishRecv(status)
}

// detach parts a receive from its message. Chunks for it go nowhere from now on.
func (p *Peer) detach(o *op) *message {
	m := o.transfer.message
	p.inbound.Remove(o.transfer.id)
	o.transfer.reset()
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

// interrupt decides what becomes of a fetch that was cancelled, or lost its
// message, or whose direct read failed.
func (p *Peer) interrupt(o *op) {
	x := &o.transfer
	switch {
	case x.direct != nil:
		x.direct.direct.Recall(x.id) // onReadDone comes back here
	case x.message.lost != nil:
		p.rematch(o)
	case o.cancelled != nil && (o.claim != nil || !p.overtaken(x.message)):
		p.putBack(o)
	case !x.wanted:
		p.want(o)
	}
}

// putBack cancels a receive and returns its message to the place it had.
func (p *Peer) putBack(o *op) {
	wanted := o.transfer.wanted
	m := p.detach(o)
	if wanted {
		p.control(wire.Header{Kind: wire.Pause, A: m.transfer}, nil)
	}
	if o.claim != nil {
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
	case o.cancelled != nil:
		o.finish(o.cancelled)
	case o.claim != nil || o.peer != nil && (p.err != nil || p.closing):
		o.finish(cause)
	case p.e.mustWait(o):
		p.e.receives.Restore(&o.entry)
	}
}

// noteMatch remembers that a receive has taken the message with this Order, for
// as long as an earlier message might be put back.
func (p *Peer) noteMatch(o *op, order uint64) {
	if p.inbound.Len() == 0 {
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
