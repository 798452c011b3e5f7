package engine

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/slots"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// A NIC must register the destination of each read, which is not worth it for
	// less than minPull, and pins too much at once above maxPull.
	minPull, maxPull = 256 << 10, 16 << 20

	maxReadsInFlight = 256 // on one path
)

// A puller fills transfers by reading the peer's memory, over every path that has a key.
// A leased write goes through it too, with the copies reversed.
type puller struct {
	pulls       fifo.Queue[span]
	pullBacklog int
	reads       slots.Table[directRead]

	keyed      []*path // scratch for nextRead
	keyedLanes []*multirail.Lane
}

type directRead struct {
	op     *op
	path   *path
	token  uint64
	length int
}

func (p *Peer) startPull(o *op) {
	o.transfer.pulling = true
	p.pulls.Push(span{target: o.transfer.id, length: o.memory.size})
	p.pullBacklog += o.memory.size
	p.pull()
}

// pull starts reads until the paths have enough.
func (p *Peer) pull() {
	for p.pulls.Len() > 0 {
		s := p.pulls.At(0)
		n := s.length // of a transfer that has stopped pulling
		if o, ok := p.inbound.Get(s.target); ok && o.transfer.pulling {
			t, size := p.nextRead(&o.transfer)
			if len(p.keyed) == 0 {
				p.interrupt(o)
				continue
			}
			if t == nil {
				return
			}
			n = t.read(o, s.offset, size)
		}
		s.offset, s.length, p.pullBacklog = s.offset+n, s.length-n, p.pullBacklog-n
		if s.length == 0 {
			p.pulls.Pop()
		}
	}
}

func (x *transfer) keyFor(t *path) (provider.Key, bool) {
	i := slices.IndexFunc(x.keys, func(k wire.PathKey) bool { return k.Path == t.id })
	if i < 0 || t.direct == nil {
		return provider.Key{}, false
	}
	return x.keys[i].Key, true
}

// nextRead picks the path and the size for a read. It returns nil to wait.
func (p *Peer) nextRead(x *transfer) (*path, int) {
	p.keyed, p.keyedLanes = p.keyed[:0], p.keyedLanes[:0]
	for _, t := range p.active {
		if _, ok := x.keyFor(t); ok {
			t.pullLane.RTT, t.pullLane.Blocked = t.health.RTT(), t.reads >= maxReadsInFlight
			p.keyed, p.keyedLanes = append(p.keyed, t), append(p.keyedLanes, &t.pullLane)
		}
	}
	if len(p.keyed) == 1 && !p.keyedLanes[0].Blocked {
		return p.keyed[0], maxPull
	}
	i, size := multirail.Assign(p.keyedLanes, p.pullBacklog)
	if i < 0 {
		return nil, 0
	}
	return p.keyed[i], min(max(size, minPull), maxPull)
}

// read starts to read up to size bytes for a position in the op's memory, and returns how many.
func (t *path) read(o *op, position, size int) int {
	p := t.peer
	dst, remote := o.memory.at(position)
	dst = dst[:min(len(dst), size)]
	key, _ := o.transfer.keyFor(t)
	key.Addr += uint64(remote)

	token := p.reads.Add(directRead{})
	p.reads.Set(token, directRead{o, t, token, len(dst)})
	o.transfer.reading++
	t.reads++
	t.e.reads++
	if !t.lossless {
		t.e.readClock()
		t.pullLane.Sent(t.e.now, len(dst))
		p.tickSoon()
	}
	if o.kind == writeOp {
		t.writer.Write(dst, key, token)
	} else {
		t.direct.Read(dst, key, token)
	}
	return len(dst)
}

func (p *Peer) onCopyDone(token uint64, err error) {
	r, ok := p.reads.Get(token)
	if !ok {
		return
	}
	p.reads.Remove(token)
	o, t, x := r.op, r.path, &r.op.transfer
	x.reading--
	t.reads--
	p.e.reads--
	if !t.lossless {
		p.e.readClock()
		t.pullLane.Acked(p.e.now, r.length)
	}
	if p.pulls.Len() > 0 {
		p.flushSoon()
	}
	switch {
	case err == nil && o.kind == writeOp:
		x.pulled += r.length
		t.link.BytesSent += uint64(r.length)
	case err == nil:
		x.pulled += r.length
		t.link.BytesReceived += uint64(r.length)
		if t.unreported += uint64(r.length); t.unreported >= maxPull && o.kind != readOp {
			p.reportPulled() // lest a sender that is closing think the message unwanted
		}
	case o.kind == readOp && x.pulling:
		delete(t.borrowed, o.leaseKey())
	}
	switch {
	case x.pulled == o.memory.size:
		p.filled(o)
	case x.pulling && err != nil, !x.pulling && x.reading == 0:
		p.interrupt(o)
	}
}

func (p *Peer) recall(o *op) {
	for r := range p.reads.All() {
		if r.op == o {
			r.path.direct.Recall(r.token)
		}
	}
}

// reportPulled tells the peer how much each path has carried without its knowing.
func (p *Peer) reportPulled() {
	for _, t := range p.paths {
		if t.unreported > 0 && !t.blocked {
			t.post(wire.Header{Kind: wire.Pulled, A: t.unreported}, nil)
			t.unreported = 0
		}
	}
}
