package verbstest

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// These are an enum ibv_wc_status.
const flushed, notExposed, timedOut = 5, 10, 12

const routingHeader = 40

type qp struct {
	queue  *queue
	shape  rdma.Shape
	number uint32
	link   rdma.Link

	ready, failed bool
	receives      []rdma.Work // a datagram one's

	// An entry is free only once a completion at or after it has been polled.
	pending           []request
	used, unsignalled int

	waiting  bool // in a queue's timed or refused
	wakeAt   time.Time
	timeouts int
}

type request struct {
	rdma.Work
	inline []byte
	due    time.Time
}

func (q *queue) NewQP(shape rdma.Shape) (rdma.QP, error) {
	q.command()
	defer q.locked()()
	q.serial++
	p := &qp{queue: q, shape: shape, number: q.serial}
	q.qps[p.number] = p
	return p, nil
}

func (p *qp) Number() uint32 { return p.number }
func (p *qp) MaxInline() int { return int(p.shape.Inline) }

func (p *qp) Listen(_ int, partition uint16, _ uint32) error {
	defer p.queue.locked()()
	p.ready, p.link.Partition, p.receives = true, partition, nil
	return nil
}

func (p *qp) Connect(link rdma.Link) error {
	p.queue.command()
	defer p.queue.locked()()
	p.ready, p.link, p.queue.count.Link = true, link, link
	p.queue.count.Connections++
	return nil
}

func (p *qp) Fail() error {
	p.queue.command()
	defer p.queue.locked()()
	p.failed = true
	p.advance()
	p.queue.raise(rdma.Event{Kind: rdma.ReceivesDrained, QP: p.number})
	return nil
}

func (p *qp) Close() error {
	q := p.queue
	q.command()
	defer q.locked()()
	p.failed, p.pending = true, nil
	q.done = slices.DeleteFunc(q.done, func(c completion) bool { return c.from == p })
	delete(q.qps, p.number)
	return nil
}

func (p *qp) PostReceives(work []rdma.Work) error {
	defer p.queue.locked()()
	p.receives = append(p.receives, work...)
	return nil
}

func (p *qp) Post(work []rdma.Work) error {
	a := p.queue.Adapter
	defer a.locked()()
	for _, w := range work {
		if p.used == int(p.shape.Sends) {
			a.fabric.t.Errorf("verbstest: a send queue of %d entries overran", p.used)
			return unix.ENOMEM
		}
		r, rate := request{Work: w}, a.fabric.options.ReadRate
		switch {
		case w.Op == rdma.SendInline || w.Op == rdma.SendUnsignalled:
			r.inline = append([]byte{}, a.local(w, 0)...)
		case w.Op == rdma.Read && rate > 0:
			a.wireFreeAt = time.Now().Add(max(0, time.Until(a.wireFreeAt)) + time.Duration(float64(w.Len)/rate*1e9))
			r.due = a.wireFreeAt
		}
		p.pending, p.used = append(p.pending, r), p.used+1
	}
	p.advance()
	return nil
}

// reach returns nil if a packet would be dropped on the way.
func (p *qp) reach(lid uint16, number uint32) *qp {
	from := p.queue.Adapter
	if lid == 0 || int(lid) > len(from.fabric.adapters) {
		return nil
	}
	to := from.fabric.adapters[lid-1]
	target := to.qps[number]
	if from.cut || to.cut || target == nil || !target.ready || target.failed {
		return nil
	}
	const fullMember = 0x8000
	ours, theirs := from.partition(p.link.Partition), to.partition(target.link.Partition)
	if (ours^theirs)&^fullMember != 0 || (ours|theirs)&fullMember == 0 {
		return nil
	}
	return target
}

// advance does the oldest work, until some must wait.
func (p *qp) advance() {
	for len(p.pending) > 0 && (!p.waiting || p.failed) {
		r, status := p.pending[0], uint32(flushed)
		if !p.failed {
			status = p.attempt(r)
		}
		if p.waiting && !p.failed {
			return
		}
		p.pending, p.failed, p.timeouts = p.pending[1:], status != 0, 0
		p.unsignalled++
		if status != 0 || r.Op != rdma.SendUnsignalled {
			p.queue.add(completion{rdma.Completion{ID: r.ID, QP: p.number, Status: status}, p, p.unsignalled})
			p.unsignalled = 0
		}
	}
}

func (p *qp) waitUntil(at time.Time) {
	p.waiting, p.wakeAt, p.queue.timed = true, at, append(p.queue.timed, p)
	p.queue.signalAt(at)
}

// attempt returns the work's status, unless it leaves the queue pair waiting.
func (p *qp) attempt(r request) (status uint32) {
	a, now := p.queue.Adapter, time.Now()
	if p.shape.Datagram {
		if target := p.reach(uint16(r.Handle), r.RemoteQP); target != nil && len(target.receives) > 0 {
			target.receive(&target.receives, append(make([]byte, routingHeader), a.local(r.Work, 0)...), 0)
		} else {
			a.count.Lost++
		}
		return 0
	}
	target := p.reach(p.link.Route.LID, p.link.RemoteQP)
	if a.toLose > 0 && r.Op != rdma.Read && !now.Before(p.wakeAt) {
		a.toLose, target = a.toLose-1, nil
	}
	switch {
	case now.Before(r.due):
		p.waitUntil(r.due)
	case now.Before(p.wakeAt):
		p.waitUntil(p.wakeAt)
	case p.timeouts > int(p.link.Retries):
		return timedOut
	case target == nil:
		a.count.Lost++
		p.timeouts++
		p.waitUntil(now.Add(4096 * time.Nanosecond << p.link.AckTimeout))
	case r.Op == rdma.Read:
		return p.read(r, target)
	case r.Op == rdma.Probe && target.link.Access&rdma.RemoteWrite == 0:
		return notExposed
	case r.Op == rdma.Probe:
		a.count.Probes++
	case len(target.queue.shared) == 0:
		a.count.NotReady++
		p.waiting, target.queue.refused = true, append(target.queue.refused, p)
	default:
		if r.inline == nil {
			r.inline = a.local(r.Work, 0)
		}
		a.count.Sends++
		target.receive(&target.queue.shared, r.inline, r.Immediate)
	}
	return 0
}

func (p *qp) read(r request, target *qp) (status uint32) {
	a := p.queue.Adapter
	from, ok := target.queue.locate(r.RemoteKey, r.RemoteAddr, r.Len, rdma.RemoteRead)
	if !ok || target.link.Access&rdma.RemoteRead == 0 {
		return notExposed
	}
	if into := a.local(r.Work, rdma.LocalWrite); !a.fabric.options.SkipPayload {
		copy(into, from)
	}
	a.count.BytesRead += len(from)
	return 0
}

func (p *qp) receive(posted *[]rdma.Work, data []byte, immediate uint32) {
	w := (*posted)[0]
	*posted = (*posted)[1:]
	n := copy(p.queue.local(w, rdma.LocalWrite), data)
	p.queue.add(completion{Completion: rdma.Completion{ID: w.ID, QP: p.number, Len: uint32(n), Immediate: immediate}, from: p})
}
