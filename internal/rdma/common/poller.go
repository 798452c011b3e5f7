package common

import (
	"slices"

	"github.com/weft-fabric/weft/internal/rdma"
)

// PollBatch is the most completions that one poll serves.
const PollBatch = 32

// A Poller serves a completion queue a batch at a time. Receives are posted again
// in the same call to C that fetches the next batch.
type Poller struct {
	queue    rdma.Queue
	capacity int
	serve    func(*rdma.Completion)
	fail     func(error)

	stopped  bool
	armed    bool // and nothing has completed since
	postings uint32
	reposts  []rdma.Work
	polled   []rdma.Completion
	pending  int // how many of polled have yet to be served
	draining []drain
}

// A drain is a call that awaits every completion that was queued before it.
type drain struct {
	ahead int // at most
	then  func()
}

// NewPoller takes a queue with room for capacity completions. If the queue fails,
// the Poller stops and calls fail, from Poll or from Arm.
func NewPoller(queue rdma.Queue, capacity int, serve func(*rdma.Completion), fail func(error)) Poller {
	return Poller{queue: queue, capacity: capacity, serve: serve, fail: fail, polled: make([]rdma.Completion, PollBatch)}
}

// Repost queues a receive.
func (p *Poller) Repost(receive rdma.Work) { p.reposts = append(p.reposts, receive) }

// Postings changes whenever the queued receives are posted.
func (p *Poller) Postings() uint32 { return p.postings }

// PostReceives does that now, in a call of its own. It must not be called while a batch is served.
func (p *Poller) PostReceives() {
	if len(p.reposts) > 0 && !p.stopped {
		p.fetchInto(nil)
	}
}

// Resize makes room for this many completions.
func (p *Poller) Resize(capacity int) error {
	err := p.queue.Resize(capacity)
	if err == nil {
		p.capacity = capacity
	}
	return err
}

// Stop leaves the queue alone from now on. Drains still finish.
func (p *Poller) Stop() { p.stopped = true }

// Fetch posts the receives and takes a batch for Poll to serve, unless one is waiting.
func (p *Poller) Fetch() {
	if p.pending > 0 || p.stopped {
		return
	}
	p.pending = p.fetchInto(p.polled)
}

func (p *Poller) fetchInto(batch []rdma.Completion) int {
	n, err := p.queue.Poll(p.reposts, batch)
	p.reposts, p.armed = p.reposts[:0], p.armed && n == 0
	p.postings++
	p.check(err)
	return n
}

func (p *Poller) check(err error) {
	if err != nil {
		p.stopped = true
		p.fail(err)
	}
}

// Poll serves one batch, and reports whether there was any work.
func (p *Poller) Poll() (busy bool) {
	// A batch that Arm fetched says nothing of what has come since.
	fresh, drains := p.pending == 0, len(p.draining)
	p.Fetch()
	n := p.pending
	for i := range n {
		p.serve(&p.polled[i])
	}
	p.pending = 0
	if drains > 0 && fresh {
		p.advanceDrains(drains, n)
	}
	return n > 0 || drains > 0
}

// AfterDrain has Poll call then once all that has completed by now has been served.
func (p *Poller) AfterDrain(then func()) { p.draining = append(p.draining, drain{p.capacity, then}) }

// advanceDrains credits the first few drains with a batch of n completions.
func (p *Poller) advanceDrains(few, n int) {
	finished := 0
	for i := range few {
		p.draining[i].ahead -= n
		if n < PollBatch || p.draining[i].ahead <= 0 {
			p.draining[i].then()
			finished++
		}
	}
	p.draining = slices.Delete(p.draining, 0, finished)
}

// Arm has the next completion signalled, if the device can, and reports whether Poll
// has nothing to do.
func (p *Poller) Arm() (idle bool) {
	if p.pending == 0 && !p.stopped && p.queue.FD() >= 0 {
		p.check(p.queue.Arm())
		p.armed = true
	}
	p.Fetch()
	return p.pending == 0 && len(p.draining) == 0
}

// StillArmed reports whether Arm has nothing to do, provided that the queue's descriptor is not readable.
func (p *Poller) StillArmed() bool { return p.armed && len(p.draining) == 0 }
