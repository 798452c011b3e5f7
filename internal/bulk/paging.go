package bulk

import (
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// pagedAtOnce bounds one job, so that a cancellation need not wait for a whole transfer's pages.
const pagedAtOnce = 8 << 20

// Present reports whether the first n bytes are known to be in memory and sound, so that chunks
// can use them with the lock held. It finds that out if doing so is quick.
func (l *Layout) Present(n int, write bool) bool {
	if l.present >= n {
		return true
	}
	buf, _ := l.at(l.present)
	if len(buf) < n-l.present {
		return false
	}
	buf = buf[:n-l.present]
	if !memory.Resident(buf) || write && !memory.Writable(buf) || !write && !memory.Readable(buf) {
		return false
	}
	l.present = n
	return true
}

// A pager is the job that brings in the next pages of a transfer.
type pager struct {
	t        *Transfers
	incoming *Incoming // or else outgoing
	outgoing uint64

	bufs  [][]byte
	end   int // of those, in the transfer
	sound bool
}

func (t *Transfers) startPager(l *Layout, limit int, hold schedule.Hold) *pager {
	p := t.shared.pagers.Get()
	p.t, p.end = t, min(limit, l.present+pagedAtOnce)
	for position := l.present; position < p.end; {
		buf, _ := l.at(position)
		buf = buf[:min(len(buf), p.end-position)]
		p.bufs, position = append(p.bufs, buf), position+len(buf)
	}
	t.task.Offload(schedule.Job{Work: p, Hold: hold, Waits: true})
	return p
}

// PageIn starts a transfer that moves nothing. Its Target is Stopped once the memory is Present.
func (t *Transfers) PageIn(x *Incoming, target Target, memory *Layout) {
	t.begin(x, target, memory)
	t.pageIncoming(x)
}

func (t *Transfers) pageIncoming(x *Incoming) {
	t.startPager(x.memory, x.memory.Size, x.hold()).incoming = x
}

func (t *Transfers) pageOutgoing(x *Outgoing) {
	x.paging = true
	t.startPager(x.memory, x.length, t.hold(x)).outgoing = x.id
}

func (p *pager) Run() {
	p.sound = true
	for _, buf := range p.bufs {
		p.sound = p.sound && memory.PageIn(buf, p.incoming != nil)
	}
}

func (p *pager) Done() {
	t := p.t
	if x := p.incoming; x != nil {
		t.pagedIncoming(x, p.end, p.sound)
	} else if x := t.Find(p.outgoing); x != nil {
		t.pagedOutgoing(x, p.end, p.sound)
	}
	clear(p.bufs)
	*p = pager{bufs: p.bufs[:0]}
	t.shared.pagers.Put(p)
}

func (t *Transfers) pagedIncoming(x *Incoming, end int, sound bool) {
	if !sound {
		t.fault(x)
		return
	}
	x.memory.present = end
	if end < x.memory.Size && !x.interrupted {
		t.pageIncoming(x)
	} else {
		t.Interrupt(x)
	}
}

func (t *Transfers) pagedOutgoing(x *Outgoing, end int, sound bool) {
	x.paging = false
	if !sound {
		x.Source.Faulted()
		return
	}
	x.memory.present = max(x.memory.present, end)
	t.pusher.queuePresent(x)
}
