package engine

import (
	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// maxPieces bounds the memory that scattered chunks can cost a transfer.
const maxPieces = 1 << 16

// startInbound fills an op's memory from the peer's: by reading it, if the
// transfer has keys, and otherwise by asking for chunks.
func (p *Peer) startInbound(o *op) {
	x := &o.transfer
	x.id = p.inbound.Add(o)
	switch {
	case o.memory.size == 0:
		p.filled(o)
	case len(x.keys) > 0:
		p.startPull(o)
	default:
		p.want(o)
	}
}

func (p *Peer) want(o *op) {
	x := &o.transfer
	p.control(wire.Header{Kind: wire.Want, A: x.theirs, B: x.id}, wire.AppendLength(p.e.scratch(), o.memory.size))
	x.wanted = true
	p.tickSoon()
}

// chunkOwner returns the op that a chunk is for, or nil if the chunk is too late:
// from a path that stalled, for a transfer that has ended.
func (p *Peer) chunkOwner(h *wire.Header, size int) *op {
	o, ok := p.inbound.Get(h.A)
	if !ok || o.transfer.aborted {
		return nil
	}
	x, length := &o.transfer, o.memory.size
	if !x.wanted || size == 0 || size > length || h.B > uint64(length-size) || x.arrived.Pieces() > maxPieces {
		p.expel("it sent a chunk that was not asked for")
		return nil
	}
	return o
}

// landing returns where a lent chunk goes, or nil.
func (p *Peer) landing(h *wire.Header, size, offset int) []byte {
	o := p.chunkOwner(h, size)
	if o == nil {
		return nil
	}
	dst, _ := o.memory.at(int(h.B))
	if len(dst) < size {
		p.expel("it lent a chunk that spans segments")
		return nil
	}
	if offset == 0 && !memory.Writable(dst[:size]) {
		p.faultedInbound(o)
		return nil
	}
	return dst[offset:size]
}

// onChunk takes in a chunk. Its body is nil if it was lent, and is in place.
func (p *Peer) onChunk(t *path, h *wire.Header, size int, body []byte) {
	if !t.lossless {
		t.post(wire.Header{Kind: wire.ChunkAck, A: h.A, B: h.B}, nil)
	}
	o := p.chunkOwner(h, size)
	if o == nil {
		return
	}
	if !o.memory.scatter(int(h.B), body) {
		p.faultedInbound(o)
		return
	}
	arrived := &o.transfer.arrived
	if arrived.Add(int(h.B), int(h.B)+size); arrived.Prefix() == o.memory.size {
		p.filled(o)
	}
}

// filled ends a transfer whose every byte has come.
func (p *Peer) filled(o *op) {
	switch o.kind {
	case readOp:
		p.endRead(o, nil)
	case writeOp:
		p.endLeasedWrite(o)
		o.settle(nil)
	case servedWriteOp:
		p.reportPulled()
		p.endServed(o, granted)
	default:
		p.reportPulled()
		p.fetched(o)
	}
}

// faultedInbound ends a transfer whose memory cannot be written.
func (p *Peer) faultedInbound(o *op) { p.abortFetch(o, errFaultHere) }

// interrupt stops a transfer that was cancelled, or lost its source, or cannot go
// on reading directly. Once its memory is safe, it is ended or begun another way.
func (p *Peer) interrupt(o *op) {
	o.transfer.pulling = false
	switch {
	case o.transfer.reading > 0:
		p.recall(o) // the last CopyDone comes back here
	case o.kind == readOp:
		p.readInterrupted(o)
	case o.kind == writeOp:
		p.leasedWriteInterrupted(o)
	case o.kind == servedWriteOp:
		p.servedWriteInterrupted(o)
	default:
		p.fetchInterrupted(o)
	}
}

// endInbound forgets a transfer. Chunks for it go nowhere from now on.
func (p *Peer) endInbound(o *op) {
	if p.inbound.Remove(o.transfer.id); p.inbound.Len() == 0 && !p.tuner.Idle() {
		p.endSpell()
	}
	o.transfer.reset()
}
