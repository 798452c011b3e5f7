package engine

import (
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

// maxTransfers is how many announced sends a peer may have; more wait their turn.
const maxTransfers = 1 << 18

// A transfer moves an op's memory to or from the peer, apart from the ordered stream.
type transfer struct {
	id     uint64         // in the peer's outbound or inbound table; zero if there is none
	theirs uint64         // the other side's id for it; for a sender, only while chunks are wanted
	keys   []wire.PathKey // by which the sender's memory can be read

	lent bool // to a provider, by a sender

	// For a receiver.
	message *message // if it is fetching one
	wanted  bool     // chunks have been asked for
	pulling bool     // direct reads are still to be started
	reading int      // direct reads under way
	pulled  int      // bytes
	arrived failover.Ranges

	held      bool // it is cancelled, and counted among those for review
	insisting bool // it was cancelled too late, and has been begun again
	aborted   bool // it ends its message too, with the op's cancelled as the cause
}

func (x *transfer) reset() {
	x.arrived.Reset()
	*x = transfer{arrived: x.arrived, keys: x.keys[:0]}
}

// announce tells the peer of a message and keeps its bytes, if there is room now.
func (p *Peer) announce(o *op) bool {
	if !p.canTransmit() || p.outbound.Len() >= maxTransfers {
		return false
	}
	p.wallet.Spend(credit.Overhead)
	p.primary.link.MessagesSent++
	o.memory.add(o.buf, 0)
	p.control(wire.Header{Kind: wire.Announce, A: o.entry.Space, B: o.entry.Tag}, p.offer(o).Append(p.e.scratch()))
	return true
}

// offer makes an op's memory available to the peer: to read over any active path
// that can, and otherwise to ask for.
func (p *Peer) offer(o *op) wire.Offer {
	x := &o.transfer
	x.id = p.outbound.Add(o)
	for _, t := range p.active {
		if t.direct == nil || len(o.memory.pieces) > 1 || o.memory.size <= p.eagerLimit || len(x.keys) == wire.MaxKeys {
			continue
		}
		if key, ok := t.direct.Expose(o.memory.pieces[0].buf); ok {
			x.keys = append(x.keys, wire.PathKey{Path: t.id, Key: key})
		}
	}
	return wire.Offer{Size: o.memory.size, Transfer: x.id, Keys: x.keys}
}

func (p *Peer) onWant(h *wire.Header, body []byte) {
	o, ok := p.outbound.Get(h.A)
	if !ok {
		return // it was withdrawn
	}
	r := wire.NewReader(body)
	length := r.Length()
	if !r.Done() || length == 0 || length > o.memory.size || h.B == 0 || o.transfer.theirs != 0 {
		p.expel("it asked for bytes that were not offered")
		return
	}
	p.startPush(o, h.B, length)
}

func (p *Peer) onPause(h *wire.Header) {
	if o, ok := p.outbound.Get(h.A); ok {
		o.transfer.theirs = 0
	}
}

func (p *Peer) onFinished(h *wire.Header) {
	if o, ok := p.outbound.Get(h.A); ok && o.kind == sendOp {
		p.takeBack(o, true)
		switch h.Flags {
		case wire.Fault:
			o.settle(errFaultThere)
		case wire.Declined:
			o.settle(errDeclined)
		default:
			p.sendDelivered(o)
		}
		if p.closing || p.queued.line.Len() > 0 {
			p.flushSoon()
		}
	}
}

// takeBack makes offered memory its owner's again.
func (p *Peer) takeBack(o *op, finished bool) {
	x := &o.transfer
	for _, k := range x.keys {
		switch t := p.pathByID(k.Path); {
		case t == nil || t.direct == nil: // closing it revoked the key
		case finished:
			t.direct.Release(k.Key)
		default:
			t.direct.Revoke(k.Key)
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
