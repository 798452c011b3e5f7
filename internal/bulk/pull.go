package bulk

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// A NIC must register the destination of each read, which is not worth it for
	// less than minCopy, and pins too much at once above maxCopy.
	minCopy, maxCopy = 256 << 10, 16 << 20

	maxCopies = 256 // on one connection

	// smallCopy is the most that goes ahead of the queue, as a small frame would.
	smallCopy = 4 << 10
)

// A puller fills transfers by direct copies, over every connection that has a key. The
// provider makes each copy, and says when it is done.
type puller struct {
	t *Transfers

	queue   fifo.Queue[span]
	backlog int // bytes in it
	copies  slots.Table[directCopy]

	unreported map[*failover.Conn]uint64 // bytes read, of which the peer has not been told

	keyed []*failover.Conn // scratch for nextConn
	lanes []*multirail.Lane
}

type directCopy struct {
	transfer *Incoming
	conn     *failover.Conn
	token    uint64
	length   int
	awaiting []byte // its buffer, until the peer has sent its key
}

func (p *puller) start(x *Incoming) {
	x.pulling = true
	if x.memory.Size <= smallCopy && len(x.memory.Pieces) == 1 {
		p.nextConn(x)
		if len(p.keyed) > 0 && p.keyed[0].Copies < 2*maxCopies {
			p.startCopy(x, p.keyed[0], 0, smallCopy)
			return
		}
	}
	p.queue.Push(span{target: x.id, length: x.memory.Size})
	p.backlog += x.memory.Size
	p.run()
}

// run starts copies until the connections have enough.
func (p *puller) run() {
	for p.queue.Len() > 0 {
		s := p.queue.At(0)
		n := s.length // of a transfer that has stopped pulling
		if x, ok := p.t.incoming.Get(s.target); ok && x.pulling {
			c, size := p.nextConn(x)
			if len(p.keyed) == 0 {
				p.t.Interrupt(x)
				continue
			}
			if c == nil {
				return
			}
			n = p.startCopy(x, c, s.offset, size)
		}
		p.backlog -= n
		if s.advance(n) {
			p.queue.Pop()
		}
	}
}

func (x *Incoming) keyFor(c *failover.Conn) (provider.Key, bool) {
	i := slices.IndexFunc(x.Keys, func(k wire.ConnKey) bool { return k.Conn == c.ID })
	if i < 0 || c.Direct == nil {
		return provider.Key{}, false
	}
	return x.Keys[i].Key, true
}

// nextConn picks the connection and the size for a copy. It returns nil to wait.
func (p *puller) nextConn(x *Incoming) (*failover.Conn, int) {
	p.keyed, p.lanes = p.keyed[:0], p.lanes[:0]
	asks := false
	for _, c := range p.t.paths.Active {
		if _, ok := x.keyFor(c); ok || x.mayAsk(c) {
			asks = asks || !ok
			c.CopyLane.RTT, c.CopyLane.Blocked = c.RTT(), c.Copies >= maxCopies
			p.keyed, p.lanes = append(p.keyed, c), append(p.lanes, &c.CopyLane)
		}
	}
	if asks {
		if i := multirail.AssignWhole(p.lanes, min(partSize, x.memory.Size)); i >= 0 {
			return p.keyed[i], partSize
		}
		return nil, 0
	}
	if len(p.keyed) == 1 && !p.lanes[0].Blocked {
		return p.keyed[0], maxCopy
	}
	i, size := multirail.Assign(p.lanes, p.backlog)
	if i < 0 {
		return nil, 0
	}
	return p.keyed[i], min(max(size, minCopy), maxCopy)
}

// startCopy starts to copy up to size bytes from a position, and returns how many.
func (p *puller) startCopy(x *Incoming, c *failover.Conn, position, size int) int {
	local, remote := x.memory.at(position)
	key, keyed := x.keyFor(c)
	if keyed || len(local) >= size+minCopy { // a short tail is not worth a key of its own
		local = local[:min(len(local), size)]
	}
	key.Addr += uint64(remote)

	token := p.copies.Add(directCopy{})
	started := directCopy{transfer: x, conn: c, token: token, length: len(local)}
	if !keyed {
		started.awaiting = local
	}
	p.copies.Set(token, started)
	x.copying++
	c.Copies++
	p.t.shared.Copies++
	if !c.Lossless {
		c.CopyLane.Sent(p.t.task.ExactNow(), len(local))
		p.t.task.TickSoon()
	}
	switch {
	case !keyed:
		p.askForKey(started, remote)
	case x.Reverse:
		c.Writer.Write(local, key, token)
	default:
		c.Direct.Read(local, key, token)
	}
	return len(local)
}

// OnCopyDone takes the end of a direct copy.
func (t *Transfers) OnCopyDone(token uint64, err error) {
	p := &t.puller
	done, ok := p.copies.Get(token)
	if !ok {
		return
	}
	p.copies.Remove(token)
	x, c := done.transfer, done.conn
	x.copying--
	c.Copies--
	t.shared.Copies--
	if !c.Lossless {
		c.CopyLane.Acked(t.task.ExactNow(), done.length)
	}
	if p.queue.Len() > 0 {
		t.task.FlushSoon()
	}
	if err == nil {
		p.count(done)
	} else if x.pulling {
		x.failedOn = c
	}
	if x.pulling && err != nil {
		t.Interrupt(x)
	} else {
		x.settle()
	}
}

func (p *puller) count(done directCopy) {
	x, c := done.transfer, done.conn
	x.copied += done.length
	if x.Reverse {
		c.Counts.BytesSent += uint64(done.length)
		return
	}
	c.Counts.BytesReceived += uint64(done.length)
	if c.Closed() {
		return
	}
	if p.unreported == nil {
		p.unreported = make(map[*failover.Conn]uint64)
	}
	p.unreported[c] += uint64(done.length)
	if x.Theirs != 0 && p.unreported[c] >= maxCopy {
		p.report() // or a sender that is closing would think the bytes unwanted
	}
}

func (p *puller) recall(x *Incoming) {
	x.copying++ // so that its Target does not start it again meanwhile
	for c := range p.copies.All() {
		switch {
		case c.transfer != x:
		case c.awaiting != nil:
			p.t.OnCopyDone(c.token, errNoKey)
		default:
			c.conn.Direct.Recall(c.token)
		}
	}
	x.copying--
	x.settle()
}

// report tells the peer how much each connection has carried without its knowing.
func (p *puller) report() {
	for _, c := range p.t.paths.Conns {
		if n := p.unreported[c]; n > 0 && !c.Blocked {
			c.Post(wire.Header{Kind: wire.Pulled, A: n}, nil)
			p.unreported[c] = 0
		}
	}
}

// OnPulled takes such a report.
func (t *Transfers) OnPulled(c *failover.Conn, h *wire.Header) {
	c.Counts.BytesSent += h.A
	t.MovedAt = t.task.Now()
}
