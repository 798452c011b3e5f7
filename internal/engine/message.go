package engine

import (
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/wire"
)

// A message has arrived, or been announced, and is not yet received. It fits in
// the credit.Overhead that its sender paid.
type message struct {
	entry match.Entry[*message]
	from  *Peer
	size  int
	data  uint64
	body  []byte // its bytes or, if it was announced, its head and then any offer that has keys

	// These are for an announced message.
	transfer  uint64 // the sender's id for it; zero if it came with its bytes
	lost      error  // why its bytes will never come
	fetch     *fetch // that is bringing them
	overtaken bool   // meanwhile, so it cannot be put back
	headSize  uint16 // how many of its first bytes came with the announcement

	// See staging.go.
	block    *block.Block // its bytes, in place of body
	reserved int32        // room for that, in the budget

	cost int32
}

func (r *receiver) newMessage(envelope match.Envelope, data uint64, size, cost int) *message {
	e := r.p.e
	m := e.matcher.freeMessages.Get()
	m.entry.Envelope, m.entry.Order, m.entry.Value = envelope, e.matcher.order, m
	m.from, m.data, m.size, m.cost = r.p, data, size, int32(cost)
	r.credit.Hold(cost)
	r.unmatched.add(1, cost)
	e.totals.Unmatched.add(1, cost)
	return m
}

func (m *message) free() {
	p, r, e, cost := m.from, &m.from.in, m.from.e, int(m.cost)
	if i := slots.Index(m.transfer); m.transfer != 0 && i < len(r.announced) && r.announced[i] == m {
		r.announced[i] = nil
	}
	m.unstage()
	r.credit.Return(int(m.reserved))
	m.reserved = 0
	m.block.Free()
	e.host.Buffers.Put(m.body)
	r.credit.Release(cost)
	r.unmatched.add(-1, cost)
	e.totals.Unmatched.add(-1, cost)
	if p.err != nil && r.unmatched.Messages == 0 && e.peers.ended[p.id()] == p {
		delete(e.peers.ended, p.id())
	}
	m.from, m.body, m.headSize, m.block, m.transfer, m.lost, m.overtaken = nil, nil, 0, nil, 0, nil, false
	e.matcher.freeMessages.Put(m)
	r.grantCredit()
}

func (m *message) head() []byte  { return m.body[:m.headSize] }
func (m *message) offer() []byte { return m.body[m.headSize:] }

// hasEveryKey reports whether the message can be read with no help from its sender.
func (m *message) hasEveryKey() bool {
	var room [wire.MaxKeys]wire.ConnKey
	r := wire.NewReader(m.offer())
	keys := r.Offer(room[:0]).Keys
	return len(keys) > 0 && !wire.OnRequest(keys)
}

func (m *message) status() Status {
	return Status{From: m.from, Tag: m.entry.Tag, Len: m.size, Size: m.size, Data: m.data}
}

// decline drops a message whose space is not open, and fails its send if that is still pending.
func (m *message) decline() { m.end(wire.Declined) }

// end drops a message that has not been fetched, and tells its sender how if that waits to hear.
func (m *message) end(flags uint8) {
	if m.transfer != 0 && m.lost == nil {
		m.from.in.finishSend(m, flags)
	}
	m.free()
}

// deliver gives the message to the receive or claim that it has matched, or else to a
// receive for the claim that held it.
func (m *message) deliver(o *op, held *Claim) {
	if held == nil && (o.claim != nil || m.transfer == 0) {
		m.from.in.noteTaken(o, m.entry.Envelope, m.entry.Order)
	}
	switch {
	case m.lost != nil:
		o.failReceive(m.lost)
		m.free()
	case o.claim != nil:
		o.claim.message, o.status = m, m.status()
		o.finish(nil)
	case m.transfer != 0:
		m.startFetch(o, held)
	case m.block != nil && o.whole:
		o.block, m.block = m.block, nil
		o.received(m.status(), m.size, nil)
		m.free()
	case m.block != nil:
		o.receive(m.status(), m.block.Bytes)
		m.free()
	default:
		o.receive(m.status(), m.body)
		m.free()
	}
}
