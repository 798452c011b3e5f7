package job

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
)

// A postedQueue runs a group's posted collectives in order. A worker goroutine does that for as
// long as there are any. A caller that waits before the worker has begun runs them itself, which
// spares it two switches of goroutine.
type postedQueue struct {
	group    *Group
	work     func()      // runAll, bound once so that starting the worker does not allocate
	inFlight atomic.Bool // first is not nil

	mu          sync.Mutex  // guards the rest, and every postedCall
	first, last *postedCall // those that have not ended
	free        *postedCall
	running     bool          // a goroutine is running first
	hasWorker   bool          // the worker has been started and has not returned
	sleepers    []*sleepState // one for each caller that waits while another goroutine runs
	idle        []*sleepState // for reuse
}

// A postedCall is one posted collective, until Wait has given its outcome.
type postedCall struct {
	arguments
	next   *postedCall
	serial uint64 // grows when Wait gives the outcome, which makes the request stale
	ended  bool
	err    error
}

// A sleepState wakes a caller when a collective ends.
type sleepState struct {
	awaited *postedCall
	wake    chan struct{}
}

func (p *postedCall) pending(serial uint64) bool { return p.serial == serial && !p.ended }

func (q *postedQueue) init(g *Group) { q.group, q.work = g, q.runAll }

func (q *postedQueue) post(a *arguments) Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := q.free
	if p == nil {
		p = new(postedCall)
	}
	q.free = p.next
	p.arguments, p.next, p.ended = *a, nil, false
	request := Request{group: q.group, collective: p, serial: p.serial}
	if q.group.alone() { // which only copies, and must not be broken by a Cancel
		p.err, p.ended = p.run(context.Background(), q.group), true
		p.arguments = arguments{}
		return request
	}
	if q.first == nil {
		q.first = p
		q.inFlight.Store(true)
	} else {
		q.last.next = p
	}
	q.last = p
	q.startWorker()
	return request
}

// startWorker sees that some goroutine will run what is in flight.
func (q *postedQueue) startWorker() {
	if q.first != nil && !q.running && !q.hasWorker {
		q.hasWorker = true
		go q.work()
	}
}

func (q *postedQueue) runAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.first != nil && !q.running {
		q.runFirst(context.Background())
	}
	q.hasWorker = false
}

// runFirst lets go of the lock while the collective runs.
func (q *postedQueue) runFirst(ctx context.Context) {
	p := q.first
	q.running = true
	err := q.runUnlocked(ctx, p)
	q.running, q.first = false, p.next
	if q.first == nil {
		q.inFlight.Store(false)
	}
	p.arguments, p.err, p.ended = arguments{}, err, true
	q.wakeSleepers(p)
}

func (q *postedQueue) runUnlocked(ctx context.Context, p *postedCall) error {
	q.mu.Unlock()
	defer q.mu.Lock() // or the callers' unlocks would hide a panic in an Op
	return p.run(ctx, q.group)
}

func (q *postedQueue) wakeSleepers(ended *postedCall) {
	asleep := q.sleepers[:0]
	for _, s := range q.sleepers {
		if s.awaited == ended {
			s.wake <- struct{}{}
		} else {
			asleep = append(asleep, s)
		}
	}
	q.sleepers = asleep
}

// await returns once a collective has ended. It lets go of the lock meanwhile.
func (q *postedQueue) await(ctx context.Context, p *postedCall, serial uint64) {
	for p.pending(serial) && !q.running {
		q.runFirst(ctx)
	}
	q.startWorker()
	if !p.pending(serial) {
		return
	}
	if len(q.idle) == 0 {
		q.idle = append(q.idle, &sleepState{wake: make(chan struct{}, 1)})
	}
	s := q.idle[len(q.idle)-1]
	s.awaited = p
	q.idle, q.sleepers = q.idle[:len(q.idle)-1], append(q.sleepers, s)
	q.mu.Unlock()
	select {
	case <-s.wake:
	case <-ctx.Done():
		q.interrupt(p, serial, contextError(ctx))
		<-s.wake
	}
	q.mu.Lock()
	q.idle = append(q.idle, s)
}

// awaitAll gives a blocking collective its turn, after those in flight.
func (q *postedQueue) awaitAll(ctx context.Context) {
	if !q.inFlight.Load() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.first != nil {
		q.await(ctx, q.last, q.last.serial)
	}
}

func (q *postedQueue) wait(ctx context.Context, p *postedCall, serial uint64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.await(ctx, p, serial)
	if p.serial != serial {
		return &fabric.OpError{Op: "wait", Err: fabric.ErrStale}
	}
	p.serial++
	p.next, q.free = q.free, p
	return p.err
}

func (q *postedQueue) pending(p *postedCall, serial uint64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return p.pending(serial)
}

func (q *postedQueue) done(p *postedCall, serial uint64) bool {
	if q.pending(p, serial) {
		runtime.Gosched() // the worker may have no other processor
	}
	return !q.pending(p, serial)
}

// interrupt breaks the group, unless the collective has ended.
func (q *postedQueue) interrupt(p *postedCall, serial uint64, reason error) {
	if !q.pending(p, serial) {
		return
	}
	t := &q.group.coll
	a := abort{seq: t.completed(), member: t.me, cause: causeOf(reason), detail: reason}
	if errors.Is(reason, context.DeadlineExceeded) {
		a.cause = causeTimeout
	}
	q.group.spreadAbort(a)
}
