package engine

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

// maxTransfers is how many announced sends a peer may have; more wait their turn.
const maxTransfers = 1 << 18

// A transfer is an op's part in moving an announced message.
type transfer struct {
	id     uint64 // in the peer's outbound or inbound table; zero if there is none
	direct *path  // on which the buffer is exposed, or is being read into

	// For a send.
	key    provider.Key
	target uint64 // the receiver's transfer, while it wants chunks
	lent   bool

	// For a receive.
	message *message
	length  int
	wanted  bool // chunks have been asked for
	arrived failover.Ranges
}

func (x *transfer) reset() {
	x.arrived.Reset()
	*x = transfer{arrived: x.arrived}
}

// announce tells the peer of a message and keeps its bytes, if it can do so now.
func (p *Peer) announce(o *op) bool {
	t := p.primary
	if t.blocked || !p.outbox.Clear() || !p.wallet.CanAnnounce() || p.outbound.Len() >= maxTransfers {
		return false
	}
	p.wallet.Spend(credit.Overhead)
	x := &o.transfer
	x.id = p.outbound.Add(o)
	h := wire.Header{Kind: wire.Announce, A: o.entry.Space, B: o.entry.Tag}
	if t.direct != nil && len(o.buf) > p.eagerLimit {
		if key, ok := t.direct.Expose(o.buf); ok {
			x.direct, x.key, h.Path = t, key, t.id
		}
	}
	p.control(h, wire.Offer{Size: len(o.buf), Transfer: x.id, Key: x.key}.Append(p.e.body[:0]))
	return true
}

func (p *Peer) onWant(h *wire.Header, body []byte) {
	o, ok := p.outbound.Get(h.A)
	if !ok {
		return // it was withdrawn
	}
	r := wire.NewReader(body)
	length := r.Length()
	if !r.Done() || length == 0 || length > len(o.buf) || h.B == 0 || o.transfer.target != 0 {
		p.expel("it asked for bytes that were not offered")
		return
	}
	o.transfer.target = h.B
	p.schedule(&p.fresh, span{source: h.A, target: h.B, length: length})
}

func (p *Peer) onPause(h *wire.Header) {
	if o, ok := p.outbound.Get(h.A); ok {
		o.transfer.target = 0
	}
}

func (p *Peer) onFinished(h *wire.Header) {
	if o, ok := p.outbound.Get(h.A); ok {
		p.takeBack(o, true)
		p.sendDelivered(o)
		if p.closing || p.queued.line.Len() > 0 {
			p.soil()
		}
	}
}

// takeBack makes an announced send's buffer the caller's again.
func (p *Peer) takeBack(o *op, finished bool) {
	x := &o.transfer
	if t := x.direct; t != nil && t.stage != closed {
		if finished {
			t.direct.Release(x.key)
		} else {
			t.direct.Revoke(x.key)
		}
	}
	for _, t := range p.paths {
		if x.lent && t.lender != nil {
			t.lender.Reclaim(x.id)
		}
	}
	p.outbound.Remove(x.id)
	x.reset()
}
