package engine

import (
	"github.com/weft-fabric/weft/internal/wire"
)

// A leased write goes straight into the target's memory. If it fails or is cancelled,
// some of it may still be on its way, and nobody can call that back. So the initiator
// has the target revoke the lease, and starts no other access until it has.

func (p *Peer) startLeasedWrite(o *op) {
	o.access.leased = true
	p.leasedWrites++
	p.startInbound(o)
}

func (p *Peer) endLeasedWrite(o *op) {
	o.access.leased = false
	p.leasedWrites--
	p.endInbound(o)
	p.flushSoon() // a Close may be waiting for it
}

func (p *Peer) leasedWriteInterrupted(o *op) {
	p.endLeasedWrite(o)
	key := o.leaseKey()
	for _, t := range p.paths {
		delete(t.borrowed, key)
	}
	p.fences++
	id := p.requests.Add(accessRequest{Request: Request{o, o.generation - 1}, fence: true}) // stale, as nobody awaits it
	p.control(wire.Header{Kind: wire.Fence, A: id, B: key.ID}, append(p.e.scratch(), key.Secret[:]...))

	// Whatever ends the peer or its sends has cancelled the write by now.
	if o.cancelled != nil {
		o.settle(o.cancelled)
	} else {
		p.waitingAccesses.push(o)
	}
}

func (p *Peer) onFence(h *wire.Header, body []byte) {
	r, key := wire.NewReader(body), leaseKey{RegionKey{ID: h.B}, true}
	if r.Fill(key.Secret[:]); !r.Done() {
		p.expel("it sent a malformed fence")
		return
	}
	for _, t := range p.paths {
		t.revoke(key)
	}
	if !p.closing {
		p.answer(h.A, granted, 0, nil)
	}
}

// revokeWriting does not leave it to the connection's Close, since a Fence that finds
// the path gone could be answered before that.
func (t *path) revokeWriting() {
	for key := range t.lent {
		if key.writing {
			t.revoke(key)
		}
	}
}
