package engine

import (
	"maps"
	"math"
	"slices"

	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A server is a peer's accesses to our regions.
type server struct {
	extents    []wire.Extent  // for its next Get or Put
	served     map[uint64]*op // those that need a transfer, by the initiator's id
	segmentsIn int

	warnedOfFault bool
}

func (p *Peer) onExtents(body []byte) {
	r := wire.NewReader(body)
	for range len(body) / wire.ExtentSize {
		p.extents = append(p.extents, r.Extent())
	}
	if !r.Done() || p.segmentsIn+len(p.extents) > MaxSegments {
		p.expel("it sent a malformed or oversized batch")
	}
}

// onAccess serves a request for one of our regions.
func (p *Peer) onAccess(h *wire.Header, body []byte) {
	r, key := wire.NewReader(body), RegionKey{ID: h.B}
	r.Fill(key.Secret[:])
	var sound bool
	switch {
	case p.closing:
		sound = true // our Closing fails it
	case p.keptBytes > maxKeptBytes: // it has more requests out than it may
	case h.Kind == wire.Load:
		sound = p.serveLoad(h.A, key, &r)
	case h.Kind == wire.Store:
		sound = p.serveStore(h.A, key, &r)
	case h.Kind == wire.Atomic:
		sound = p.serveAtomic(h, key, &r)
	case h.Kind == wire.Get:
		sound = p.serveGet(h.A, key, &r)
	default:
		sound = p.servePut(h.A, key, &r)
	}
	if p.extents = p.extents[:0]; !sound {
		p.expel("it sent a malformed one-sided request, or too many")
	}
}

func (p *Peer) answer(id uint64, v verdict, value uint64, body []byte) {
	if v == faulted && !p.warnedOfFault {
		p.warnedOfFault = true
		p.log.Warn("a region's memory faulted, so this peer's access failed; " + faultAdvice)
	}
	p.control(wire.Header{Kind: wire.Result, Flags: uint8(v), A: id, B: value}, body)
	p.lastFinished = p.outbox.Next()
}

// admitOrDeny returns the region, or else refuses the request and returns nil.
func (p *Peer) admitOrDeny(id uint64, key RegionKey, right Access, extents ...wire.Extent) *Region {
	region, v := p.e.admit(key, right, extents...)
	switch v {
	case granted:
		return region
	case deniedRange:
		p.answer(id, v, uint64(len(region.buf)), nil)
	default:
		p.answer(id, v, 0, nil)
	}
	return nil
}

func (r *Region) part(x wire.Extent) []byte { return r.buf[x.Offset:][:x.Length] }

func (p *Peer) serveLoad(id uint64, key RegionKey, r *wire.Reader) bool {
	x := r.Extent()
	if !r.Done() || x.Length > maxInline {
		return false
	}
	region := p.admitOrDeny(id, key, RemoteRead, x)
	switch data := p.e.scratch()[:x.Length]; {
	case region == nil:
	case memory.Copy(data, region.part(x)):
		p.answer(id, granted, 0, data)
	default:
		p.answer(id, faulted, 0, nil)
	}
	return true
}

func (p *Peer) serveStore(id uint64, key RegionKey, r *wire.Reader) bool {
	offset, data := r.Length(), r.Rest()
	if !r.Done() {
		return false
	}
	x := wire.Extent{Offset: offset, Length: len(data)}
	switch region := p.admitOrDeny(id, key, RemoteWrite, x); {
	case region == nil:
	case memory.Copy(region.part(x), data):
		p.answer(id, granted, 0, nil)
	default:
		p.answer(id, faulted, 0, nil)
	}
	return true
}

func (p *Peer) serveAtomic(h *wire.Header, key RegionKey, r *wire.Reader) bool {
	op, x := AtomicOp(h.Flags), wire.Extent{Offset: r.Length(), Length: 8}
	operand, expected := r.Uint64(), r.Uint64()
	if !r.Done() || op > CompareAndSwap {
		return false
	}
	region := p.admitOrDeny(h.A, key, RemoteAtomic, x)
	if region == nil {
		return true
	}
	v, old := deniedAlignment, uint64(0)
	if !memory.Try(func() {
		if word := wordAt(region.part(x)); word != nil {
			v, old = granted, op.apply(word, operand, expected)
		}
	}) {
		v = faulted
	}
	p.answer(h.A, v, old, nil)
	return true
}

func (p *Peer) serveGet(id uint64, key RegionKey, r *wire.Reader) bool {
	theirs := r.Uint64()
	if !r.Done() || theirs == 0 || !p.mayServe(id) {
		return false
	}
	if o := p.newServed(servedReadOp, id, key, RemoteRead); o != nil {
		o.transfer.id = p.outbound.Add(o)
		p.startPush(o, theirs, o.memory.size)
	}
	return true
}

func (p *Peer) servePut(id uint64, key RegionKey, r *wire.Reader) bool {
	var keys [wire.MaxKeys]wire.PathKey
	offer := r.Offer(keys[:0])
	if !r.Done() || !p.mayServe(id) {
		return false
	}
	if o := p.newServed(servedWriteOp, id, key, RemoteWrite); o != nil {
		o.transfer.theirs, o.transfer.keys = offer.Transfer, append(o.transfer.keys, offer.Keys...)
		p.startInbound(o)
	}
	return true
}

func (p *Peer) mayServe(id uint64) bool { return p.served[id] == nil && len(p.served) < maxAccesses }

// newServed returns an op over the extents, or nil if it has answered at once.
func (p *Peer) newServed(kind opKind, id uint64, key RegionKey, right Access) *op {
	region := p.admitOrDeny(id, key, right, p.extents...)
	if region == nil {
		return nil
	}
	o := p.e.newOp(kind, p, nil)
	o.access = access{id: id, region: region}
	for _, x := range p.extents {
		if x.Length <= math.MaxInt-o.memory.size {
			o.memory.add(region.part(x), o.memory.size)
		}
	}
	if p.served == nil {
		p.served = make(map[uint64]*op)
	}
	p.served[id] = o
	p.segmentsIn += len(o.memory.pieces)
	region.users++
	if o.memory.size == 0 {
		p.endServed(o, granted)
		return nil
	}
	return o
}

func (p *Peer) onDone(h *wire.Header) {
	if o := p.served[h.A]; o != nil {
		p.cancelServed(o)
	}
}

// stopServing ends the peer's accesses to the region or, for nil, to all.
func (p *Peer) stopServing(region *Region) {
	if len(p.served) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(p.served)) {
		if o := p.served[id]; region == nil || o.access.region == region {
			p.cancelServed(o)
		}
	}
}

// cancelServed denies the rest of an access. An initiator that has finished with
// it, or cancelled it, pays no heed to the verdict.
func (p *Peer) cancelServed(o *op) {
	if o.kind == servedReadOp {
		p.endServed(o, deniedKey)
		return
	}
	o.cancelled = ErrAccess
	p.interrupt(o)
}

func (p *Peer) servedWriteInterrupted(o *op) {
	if o.transfer.aborted {
		p.endServed(o, faulted)
	} else if o.cancelled != nil {
		p.endServed(o, deniedKey)
	} else if !o.transfer.wanted {
		p.want(o)
	}
}

func (p *Peer) endServed(o *op, v verdict) {
	if o.kind == servedReadOp {
		p.takeBack(o, true)
	} else {
		p.endInbound(o)
	}
	if !p.closing {
		p.answer(o.access.id, v, 0, nil)
	}
	region := o.access.region
	delete(p.served, o.access.id)
	p.segmentsIn -= len(o.memory.pieces)
	o.access.region = nil
	o.finish(nil)
	o.free()
	if region.users--; region.users == 0 {
		region.closers.finishAll(nil)
	}
}
