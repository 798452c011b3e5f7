package bulk

import (
	"slices"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// PushPerPass bounds how long one peer's chunks hold the lock.
	PushPerPass = 2 << 20

	// copiedChunk is small enough that the two copies of a lossless connection overlap.
	copiedChunk = 16 << 10

	// minLentPart is the mean length below which pieces are quicker to copy than to list.
	minLentPart = 1 << 10
)

// A pusher cuts wanted transfers into chunks and spreads them over the connections.
type pusher struct {
	t *Transfers

	again, fresh fifo.Queue[span] // what a failed connection may have lost goes first
	backlog      int              // bytes in both
	unasked      int              // of those

	inFlight map[*failover.Conn][]span

	carriers []*failover.Conn // scratch for nextConn
	lanes    []*multirail.Lane
}

// A chunk is a span that has been given to a connection.
type chunk struct {
	span
	conn   *failover.Conn
	from   *Outgoing
	resent bool
}

// start sends the first length bytes of a transfer.
func (p *pusher) start(x *Outgoing, theirs uint64, length int) error {
	x.theirs, x.length, x.queued = theirs, length, 0
	if p.fresh.Len() > 2*MaxOutgoing {
		return errs.Violation("it keeps asking for bytes and takes none")
	}
	p.queuePresent(x)
	return nil
}

// queuePresent queues the wanted bytes that are in memory, and has the next paged in.
func (p *pusher) queuePresent(x *Outgoing) {
	if !x.Wanted() {
		return
	}
	if !x.memory.Present(x.length, false) && !x.paging {
		p.t.pageOutgoing(x)
	}
	if end := min(x.memory.present, x.length); end > x.queued {
		p.enqueue(&p.fresh, span{source: x.id, target: x.theirs, offset: x.queued, length: end - x.queued})
		x.queued = end
	}
}

func (p *pusher) enqueue(q *fifo.Queue[span], s span) {
	q.Push(s)
	p.backlog += s.length
	if s.target == unaskedTarget {
		p.unasked += s.length
	}
	p.t.task.FlushSoon()
}

// run sends chunks until the connections have enough.
func (p *pusher) run() {
	t := p.t
	t.task.ExactNow()
	for sent := 0; p.backlog > 0 && len(t.paths.Active) > 0; {
		if sent >= PushPerPass {
			t.task.FlushSoon()
			return
		}
		q := &p.again
		if q.Len() == 0 {
			q = &p.fresh
		}
		s := *q.At(0)
		x := t.Find(s.source)
		if x == nil || x.theirs != s.target { // it has ended or paused
			p.consume(q, s.length)
			continue
		}
		c, size := p.nextConn(x)
		if c == nil {
			return
		}
		next := chunk{s, c, x, q == &p.again}
		next.length = min(size, s.length, block.MaxSize)
		switch n, lent, sound := next.send(t); {
		case !sound:
			x.Source.Faulted()
		case n > 0:
			next.length, x.lent, sent = n, x.lent || lent, sent+n
			p.settle(next, q)
		}
	}
}

func (p *pusher) consume(q *fifo.Queue[span], n int) {
	p.backlog -= n
	if q.At(0).target == unaskedTarget {
		p.unasked -= n
	}
	if q.At(0).advance(n) {
		q.Pop()
	}
}

// nextConn picks the connection and the size for a chunk. It returns nil to wait.
func (p *pusher) nextConn(x *Outgoing) (*failover.Conn, int) {
	active := p.t.paths.Active
	if c := active[0]; c.Lossless && c.Blocked {
		return nil, 0
	} else if c.Lossless {
		return c, max(copiedChunk, c.Port.Traits.MaxLent)
	}
	p.carriers, p.lanes = p.carriers[:0], p.lanes[:0]
	for _, c := range active {
		if x.length <= multirail.MinChunk { // as good as a small frame, so it must not wait behind others
			p.carriers = append(p.carriers, c)
		} else {
			p.carriers = append(p.carriers, c.Carriers()...)
		}
	}
	for _, c := range p.carriers {
		p.lanes = append(p.lanes, c.Lane())
	}
	i, size := multirail.Assign(p.lanes, p.backlog)
	if i < 0 {
		return nil, 0
	}
	return p.carriers[i], size
}

// send is the copy: it hands the provider as much of the chunk as one frame holds, and
// returns how much. It is not sound if the memory faults.
func (k *chunk) send(t *Transfers) (n int, lent, sound bool) {
	c, traits := k.conn, &k.conn.Port.Traits
	h := wire.Header{Kind: wire.Chunk, A: k.target, B: uint64(k.offset)}
	if k.target == unaskedTarget {
		h.Flags, h.A, h.Seq = wire.Unasked, k.source, k.from.offeredIn
	}
	body, _ := k.from.memory.at(k.offset)
	if c.Lender != nil && c.Gatherer != nil && len(body) < k.length {
		parts, size := k.from.memory.appendParts(t.shared.parts[:0], k.offset, min(k.length, traits.MaxLent))
		if size >= max(multirail.MinChunk, minLentPart*len(parts)) {
			sound = !k.resent || all(parts, memory.Readable)
			if sound && c.LendParts(&h, parts, size, k.source) {
				return size, true, true
			}
			return 0, false, sound
		}
	}
	var taken bool
	switch {
	case len(body) < min(k.length, multirail.MinChunk) || c.Lender == nil && !memory.Safe(body):
		// Small pieces share a frame, and Send is spared memory that could fault.
		size := min(k.length, traits.MaxBody, bufpool.MaxSize)
		pool := &t.host.Buffers
		body = pool.Get(size)[:size]
		sound = k.from.memory.Gather(body, k.offset)
		taken = sound && c.Send(&h, body)
		pool.Put(body)
	case c.Lender != nil:
		body, lent = body[:min(len(body), k.length, traits.MaxLent)], true
		sound = !k.resent || memory.Readable(body) // its fault may be what ended the last connection
		taken = sound && c.Lend(&h, body, k.source)
	default:
		body, sound = body[:min(len(body), k.length, traits.MaxBody)], true
		taken = c.Send(&h, body)
	}
	if !taken {
		return 0, false, sound
	}
	return len(body), lent, true
}

// settle accounts for a chunk from the front of q that has been sent.
func (p *pusher) settle(k chunk, q *fifo.Queue[span]) {
	c := k.conn
	p.consume(q, k.length)
	if k.resent {
		c.Counts.Resends++
	}
	if c.Lossless {
		return
	}
	if p.inFlight == nil {
		p.inFlight = make(map[*failover.Conn][]span)
	}
	p.inFlight[c] = append(p.inFlight[c], k.span)
	c.ChunkSent(k.length, p.backlog)
}

// OnChunkAck takes the acknowledgement of one chunk.
func (t *Transfers) OnChunkAck(c *failover.Conn, h *wire.Header) error {
	if h.Conn != 0 {
		c = c.Flow(h.Conn)
	}
	if c == nil {
		return nil // the flow has closed, and its chunks have been queued again
	}
	spans := t.pusher.inFlight[c]
	i := slices.IndexFunc(spans, func(s span) bool { return s.names(h) })
	if i < 0 {
		return errs.Violation("it acknowledged a chunk that was never sent")
	}
	c.ChunkAcked(spans[i].length)
	t.MovedAt = t.task.Now()
	t.pusher.inFlight[c] = slices.Delete(spans, i, i+1)
	t.task.FlushSoon()
	return nil
}

// Abandon sends a connection's unacknowledged chunks again, and reports whether there were any.
func (t *Transfers) Abandon(c *failover.Conn) (requeued bool) {
	p := &t.pusher
	spans := p.inFlight[c]
	for i := range spans {
		if s := &spans[i]; !s.requeued {
			p.enqueue(&p.again, *s)
			s.requeued, requeued = true, true
		}
	}
	if c.Closed() {
		t.failures++
		t.dropEarly(func(k earlyChunk) bool { return k.conn == c })
		delete(p.inFlight, c)
		delete(t.puller.unreported, c)
	}
	return requeued
}
