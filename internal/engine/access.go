package engine

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
)

// This file is the initiator's side of one-sided operations, and serve.go the
// target's. A request is a sequenced frame, so it takes effect exactly once. A
// few bytes travel with it or with its result, and more go as a transfer.

const (
	// A target serves at most this many accesses for one peer, with at most
	// MaxSegments between them. More wait their turn.
	maxAccesses = 256

	// maxInline leaves room for the rest of a request in the smallest frame.
	maxInline = provider.MinBody - 64
)

// A Segment is part of a batch.
type Segment struct {
	Offset int64
	Buf    []byte
}

// An access is an op's part in a one-sided operation.
type access struct {
	key    RegionKey
	id     uint64  // the initiator's name for it; zero until it is requested
	region *Region // at the target
	leased bool    // a write that is going directly

	atomic            AtomicOp
	offset            int
	operand, expected uint64
	old               uint64
}

// An accessor is our accesses to a peer's regions.
type accessor struct {
	waitingAccesses opQueue

	// A request is remembered until its result, even if it is cancelled, since
	// that is how long it counts against the target's limits.
	requests    slots.Table[accessRequest]
	segmentsOut int

	// The bytes of a write that was cancelled, or failed on its direct way, may still
	// land. Later requests wait for the result that says they cannot.
	fences int

	leasedWrites int
}

type accessRequest struct {
	Request
	segments int
	fence    bool
}

// Transfer reads or writes one segment of a peer's region.
func (p *Peer) Transfer(ctx context.Context, write bool, key RegionKey, segment Segment) error {
	p.e.lock()
	defer p.e.unlock()
	_, err := p.e.run(ctx, p.postAccess(p.newBatch(write, key, segment), ctx.Err()))
	return err
}

// PostTransfer starts to read or write segments of a peer's region.
func (p *Peer) PostTransfer(write bool, key RegionKey, segments []Segment) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.dirty
	var tooMany error
	if len(segments) > MaxSegments {
		segments, tooMany = nil, errTooManySegments(len(segments))
	}
	o := p.postAccess(p.newBatch(write, key, segments...), tooMany)
	p.flushSoon()
	if o.batch = p.e.batch; first {
		p.sendFirstPost()
	}
	return o.request()
}

// Atomic applies an operation to a word of a peer's region, and returns its old value.
func (p *Peer) Atomic(ctx context.Context, key RegionKey, offset int64, op AtomicOp, operand, expected uint64) (uint64, error) {
	p.e.lock()
	defer p.e.unlock()
	o := p.postAccess(p.newAtomic(key, offset, op, operand, expected), ctx.Err())
	p.e.await(ctx, o)
	old := o.access.old
	_, err := o.outcome()
	return old, err
}

func (p *Peer) newAtomic(key RegionKey, offset int64, op AtomicOp, operand, expected uint64) *op {
	o := p.e.newOp(atomicOp, p, nil)
	o.access = access{key: key, atomic: op, offset: int(offset), operand: operand, expected: expected}
	return o
}

func (p *Peer) newBatch(write bool, key RegionKey, segments ...Segment) *op {
	o := p.e.newOp(readOp, p, nil)
	if write {
		o.kind = writeOp
	}
	o.access = access{key: key}
	for _, s := range segments {
		o.memory.add(s.Buf, int(s.Offset))
		o.access.offset = min(o.access.offset, int(s.Offset))
	}
	o.status = Status{From: p, Len: o.memory.size, Size: o.memory.size}
	return o
}

// postAccess starts an access, unless it is to fail with refusal.
func (p *Peer) postAccess(o *op, refusal error) *op {
	if refusal == nil {
		refusal = p.refusal()
	}
	if refusal == nil && o.access.offset < 0 {
		refusal = fmt.Errorf("%w: the offset is %d", ErrAccess, o.access.offset)
	}
	switch {
	case refusal != nil:
		o.settle(refusal)
	case o.kind == readOp && p.fences == 0 && p.findLeases(o):
		p.startInbound(o)
	case o.kind == writeOp && o.memory.size > maxInline && p.fences == 0 && p.findLeases(o):
		p.startLeasedWrite(o)
	default:
		p.queueAccess(o)
	}
	return o
}

func (p *Peer) queueAccess(o *op) {
	p.waitingAccesses.push(o)
	p.start()
	p.requestAccesses()
}

// requestAccesses sends as many of the waiting requests as the target has room for.
func (p *Peer) requestAccesses() {
	for o := p.waitingAccesses.front(); o != nil && p.canTransmit(); o = p.waitingAccesses.front() {
		segments := len(o.memory.pieces)
		if p.fences > 0 || p.requests.Len() >= maxAccesses || p.segmentsOut+segments > MaxSegments {
			return
		}
		p.waitingAccesses.pop()
		if p.closing && o.kind == readOp {
			o.settle(ErrClosed)
			continue
		}
		p.segmentsOut += segments
		o.access.id = p.requests.Add(accessRequest{Request: o.request(), segments: segments})
		p.request(o)
	}
}

func (p *Peer) request(o *op) {
	a, memory := &o.access, &o.memory
	h := wire.Header{A: a.id, B: a.key.ID}
	inline := len(memory.pieces) == 1 && memory.size <= maxInline
	if !inline && o.kind != atomicOp {
		p.sendExtents(memory.pieces)
	}
	body := append(p.e.scratch(), a.key.Secret[:]...)
	switch {
	case o.kind == atomicOp:
		h.Kind, h.Flags = wire.Atomic, uint8(a.atomic)
		body = wire.AppendUint64(wire.AppendUint64(wire.AppendLength(body, a.offset), a.operand), a.expected)
	case inline && o.kind == readOp:
		h.Kind, body = wire.Load, memory.pieces[0].extent().Append(body)
	case inline:
		h.Kind, body = wire.Store, wire.AppendLength(body, memory.pieces[0].remote)
		if !memory.gather(body[len(body):][:memory.size], 0) {
			p.requests.Remove(a.id)
			p.segmentsOut--
			o.settle(errFaultHere)
			return
		}
		body = body[:len(body)+memory.size]
	case o.kind == readOp:
		o.transfer.id, o.transfer.wanted = p.inbound.Add(o), true
		h.Kind, body = wire.Get, wire.AppendUint64(body, o.transfer.id)
	default:
		h.Kind, body = wire.Put, p.offer(o).Append(body)
	}
	p.control(h, body)
}

func (pc *piece) extent() wire.Extent { return wire.Extent{Offset: pc.remote, Length: len(pc.buf)} }

func (p *Peer) sendExtents(pieces []piece) {
	for len(pieces) > 0 {
		n, body := min(len(pieces), provider.MinBody/wire.ExtentSize), p.e.scratch()
		for i := range n {
			body = pieces[i].extent().Append(body)
		}
		p.control(wire.Header{Kind: wire.Extents}, body)
		pieces = pieces[n:]
	}
}

func (p *Peer) onResult(h *wire.Header, body []byte) {
	r, ok := p.requests.Get(h.A)
	if !ok {
		return // abandoned, as one side is closing
	}
	p.requests.Remove(h.A)
	if p.segmentsOut -= r.segments; r.fence {
		p.fences--
	}
	if p.closing || p.waitingAccesses.line.Len() > 0 {
		p.flushSoon()
	}
	if !r.pending() {
		return
	}
	o := r.op
	o.access.id, o.access.old = 0, h.B
	err := verdict(h.Flags).err(o.kind, h.B)
	switch {
	case o.kind != readOp:
		p.takeBack(o, true)
		p.progressedAt = p.e.now
		if err == nil && o.kind == writeOp && o.memory.size > maxInline {
			p.borrow(o.leaseKey())
		}
		o.settle(err)
	case err == nil && len(body) != o.memory.size:
		p.endRead(o, fmt.Errorf("%w: %w", ErrPeerLost, violation("it answered a read with the wrong length")))
		p.expel("it answered a read with the wrong length")
	default:
		if err == nil && !o.memory.scatter(0, body) {
			err = errFaultHere
		}
		p.endRead(o, err)
	}
}

func (p *Peer) endRead(o *op, cause error) {
	p.letGo(o)
	p.endInbound(o)
	if cause == nil {
		p.borrow(o.leaseKey())
	}
	o.settle(cause)
}

// letGo tells the target that it can stop serving an access.
func (p *Peer) letGo(o *op) {
	if o.access.id != 0 && o.transfer.id != 0 {
		p.control(wire.Header{Kind: wire.Done, A: o.access.id}, nil)
	}
}

func (p *Peer) readInterrupted(o *op) {
	switch {
	case o.cancelled != nil:
		p.endRead(o, o.cancelled)
	case p.sendErr() != nil:
		p.endRead(o, p.sendErr())
	default: // its lease did not hold, so ask the target
		p.endInbound(o)
		p.waitingAccesses.push(o)
		p.flushSoon()
	}
}

func (p *Peer) cancelAccess(o *op, cause error) {
	if o.kind == readOp || o.access.leased {
		o.cancelled = cause
		p.interrupt(o)
		return
	}
	if r, ok := p.requests.Get(o.access.id); ok {
		r.fence = true
		p.requests.Set(o.access.id, r)
		p.fences++
	}
	p.letGo(o)
	p.takeBack(o, false)
	o.settle(cause)
}

// accessesPending reports whether any access is still to be answered.
func (p *Peer) accessesPending() bool {
	for r := range p.requests.All() {
		if r.pending() {
			return true
		}
	}
	return p.leasedWrites > 0 || p.waitingAccesses.front() != nil
}

// abandonAccesses fails every access that needs the target's engine.
func (p *Peer) abandonAccesses(cause error) {
	for o := range p.inbound.All() {
		if o.kind == writeOp && o.cancelled == nil {
			p.cancelAccess(o, cause)
		}
	}
	for r := range p.requests.All() {
		if r.pending() {
			p.cancelAccess(r.op, cause)
		}
	}
	for o := p.waitingAccesses.front(); o != nil; o = p.waitingAccesses.front() {
		p.cancelAccess(o, cause)
	}
}
