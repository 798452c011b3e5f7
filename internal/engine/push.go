package engine

import (
	"slices"

	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// pushPerPass bounds how long one peer's bulk data holds the lock.
	pushPerPass = 2 << 20

	// copiedChunk is small enough that the two copies of a lossless path overlap.
	copiedChunk = 16 << 10

	maxChunksInFlight = 1024 // on one path
)

// A span is some bytes of a transfer.
type span struct {
	source, target uint64 // the two sides' names for the transfer
	offset, length int
	requeued       bool // it is in flight on a suspect path, and also going by another
}

// A pusher cuts wanted messages into chunks and spreads them over the paths.
type pusher struct {
	outbound slots.Table[*op]

	again, fresh fifo.Queue[span] // what a failed path may have lost goes first
	backlog      int              // bytes in both

	lanes []*multirail.Lane // those of router.active
}

// startPush sends the first length bytes of an op's memory to the peer's transfer.
func (p *Peer) startPush(o *op, theirs uint64, length int) {
	o.transfer.theirs = theirs
	if p.fresh.Len() > 2*maxTransfers {
		p.expel("it keeps asking for bytes and takes none")
		return
	}
	p.schedule(&p.fresh, span{source: o.transfer.id, target: theirs, length: length})
}

func (p *Peer) schedule(q *fifo.Queue[span], s span) {
	q.Push(s)
	p.backlog += s.length
	p.flushSoon()
}

// push sends chunks until the paths have enough.
func (p *Peer) push() {
	p.e.readClock()
	for sent := 0; p.backlog > 0 && len(p.active) > 0; {
		if sent >= pushPerPass {
			p.flushSoon()
			return
		}
		q := &p.again
		if q.Len() == 0 {
			q = &p.fresh
		}
		s := q.At(0)
		n := s.length // of a transfer that has ended or paused
		if o, ok := p.outbound.Get(s.source); ok && o.transfer.theirs == s.target {
			t, size := p.nextChunk()
			if t == nil {
				return
			}
			var sound bool
			if n, sound = t.sendChunk(o, *s, size); !sound {
				p.faultedOutbound(o)
				continue
			}
			if n == 0 && t.lossless {
				return
			}
			if sent += n; n > 0 && q == &p.again {
				t.link.Resends++
			}
		}
		s.offset, s.length, p.backlog = s.offset+n, s.length-n, p.backlog-n
		if s.length == 0 {
			q.Pop()
		}
	}
}

func (p *Peer) nextChunk() (*path, int) {
	if t := p.active[0]; t.lossless {
		return t, max(copiedChunk, t.port.traits.MaxLent)
	}
	for _, t := range p.active {
		t.lane.RTT, t.lane.Blocked = t.health.RTT(), t.blocked || len(t.inFlight) >= maxChunksInFlight
	}
	i, size := multirail.Assign(p.lanes, p.backlog)
	if i < 0 {
		return nil, 0
	}
	return p.active[i], size
}

// faultedOutbound ends a transfer whose memory cannot be read.
func (p *Peer) faultedOutbound(o *op) {
	switch o.kind {
	case sendOp:
		p.cancelSend(o, errFaultHere)
	case writeOp:
		p.cancelAccess(o, errFaultHere)
	default:
		p.endServed(o, faulted)
	}
}

// sendChunk sends up to size bytes from the start of s, and returns how many. It
// reports false if the memory faults.
func (t *path) sendChunk(o *op, s span, size int) (n int, sound bool) {
	h := wire.Header{Kind: wire.Chunk, A: s.target, B: uint64(s.offset)}
	size = min(size, s.length)
	body, _ := o.memory.at(s.offset)
	var ok bool
	switch {
	case t.blocked:
	case len(body) < min(size, multirail.MinChunk) || t.lender == nil && !memory.Safe(body):
		// Small segments share a frame, and Send is spared memory that could fault.
		size = min(size, t.port.traits.MaxBody, bufpool.MaxSize)
		body = t.e.buffers.Get(size)[:size]
		defer t.e.buffers.Put(body)
		if !o.memory.gather(body, s.offset) {
			return 0, false
		}
		ok = t.send(&h, body)
	case t.lender != nil:
		body, o.transfer.lent = body[:min(len(body), size, t.port.traits.MaxLent)], true
		if !memory.Readable(body) {
			return 0, false
		}
		ok = t.lend(&h, body, s.source)
	default:
		body = body[:min(len(body), size, t.port.traits.MaxBody)]
		ok = t.send(&h, body)
	}
	if !ok {
		return 0, true
	}
	if s.length = len(body); !t.lossless {
		t.inFlight = append(t.inFlight, s)
		t.lane.Sent(t.e.now, s.length)
		t.peer.tickSoon()
	}
	return s.length, true
}

func (t *path) onChunkAck(h *wire.Header) {
	i := slices.IndexFunc(t.inFlight, func(s span) bool { return s.target == h.A && uint64(s.offset) == h.B })
	if i < 0 {
		t.peer.expel("it acknowledged a chunk that was never sent")
		return
	}
	t.e.readClock()
	t.lane.Acked(t.e.now, t.inFlight[i].length)
	t.inFlight = slices.Delete(t.inFlight, i, i+1)
	t.peer.progressedAt = t.e.now
	t.peer.chunkStall.Progress()
	t.peer.flushSoon()
}

// evacuate has other paths carry whatever this one has not delivered.
func (t *path) evacuate() {
	p := t.peer
	if t.carried > p.outbox.Safe() {
		if !t.retiring {
			p.streamStall.Fail(p.e.now, t.establishedAt)
		}
		p.outbox.Rewind()
		p.flushSoon()
	}
	t.carried = 0
	for i := range t.inFlight {
		if s := &t.inFlight[i]; !s.requeued {
			if !t.retiring {
				p.chunkStall.Fail(p.e.now, t.establishedAt)
			}
			p.schedule(&p.again, *s)
			s.requeued = true
		}
	}
}
