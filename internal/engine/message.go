package engine

import (
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
)

// A message has arrived, or been announced, and is not yet received. It fits in
// the credit.Overhead that its sender paid.
type message struct {
	entry match.Entry[*message]
	from  *Peer
	size  int
	body  []byte // its bytes or, if it was announced with keys, its offer

	// These are for an announced message.
	transfer uint64 // the sender's name for it; zero if it came with its bytes
	lost     error  // why its bytes will never come
	taker    *op    // the receive that is fetching them

	cost      int32
	overtaken bool // while it was being fetched, so it cannot be put back
}

func (p *Peer) newMessage(space, tag uint64, size, cost int) *message {
	e := p.e
	var m *message
	if last := len(e.freeMessages) - 1; last >= 0 {
		m, e.freeMessages = e.freeMessages[last], e.freeMessages[:last]
	} else {
		m = new(message)
		m.entry.Value = m
	}
	m.entry.Envelope, m.entry.Order = match.Envelope{Space: space, Tag: tag, Source: p.session}, e.order
	m.from, m.size, m.cost = p, size, int32(cost)
	p.account.Hold(cost)
	p.noteUnmatched(1, cost)
	return m
}

func (m *message) free() {
	p := m.from
	if i := slots.Index(m.transfer); m.transfer != 0 && i < len(p.announced) && p.announced[i] == m {
		p.announced[i] = nil
	}
	p.e.buffers.Put(m.body)
	p.account.Release(int(m.cost))
	p.noteUnmatched(-1, int(m.cost))
	if p.err != nil && p.tally.unmatched.Messages == 0 && p.e.departed[p.card.ID] == p {
		delete(p.e.departed, p.card.ID)
	}
	m.from, m.body, m.transfer, m.lost, m.taker, m.overtaken = nil, nil, 0, nil, nil, false
	if len(p.e.freeMessages) < maxFree {
		p.e.freeMessages = append(p.e.freeMessages, m)
	}
	p.grantCredit()
}

func (m *message) status() Status {
	return Status{From: m.from, Tag: m.entry.Tag, Len: m.size, Size: m.size}
}

// offerTo gives the message to a receive or, for nil, lets it wait for one.
func (m *message) offerTo(receive *match.Entry[*op]) {
	switch e := m.from.e; {
	case receive != nil:
		m.deliver(receive.Value)
	case e.spaces.isOpen(m.entry.Space):
		e.messages.Add(&m.entry)
		e.answerProbes(m)
	default:
		m.decline()
	}
}

// decline drops a message whose space is not open, and fails its send if that is still pending.
func (m *message) decline() {
	if m.transfer != 0 && m.lost == nil {
		m.from.finishSend(m, wire.Declined)
	}
	m.free()
}

// deliver gives the message to the receive or claim that it has matched.
func (m *message) deliver(o *op) {
	p := m.from
	if o.kind == claimOp || o.claim == nil && m.transfer == 0 {
		p.noteTaken(o, m.entry.Envelope, m.entry.Order)
	}
	switch {
	case m.lost != nil:
		cause := m.lost
		m.free()
		o.finish(cause)
	case o.kind == claimOp:
		o.claim.message, o.status = m, m.status()
		o.finish(nil)
	case m.transfer != 0:
		p.fetch(o, m)
	default:
		o.receive(m.status(), m.body)
		m.free()
	}
}
