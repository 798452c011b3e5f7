package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/errs"
)

// A Queue collects outcomes. It binds to the endpoint of its first request,
// whose lock guards it from then on.
type Queue struct {
	endpoint atomic.Pointer[Endpoint]
	done     fifo.Queue[*op] // which are freed as their outcomes are taken
	waiters  opQueue

	bindMu sync.Mutex
	bound  chan struct{} // for those who wait before the first request
}

type completion struct {
	status Status
	err    error
	receipt
}

// notify is the general form of Notify.
func (r Request) notify(q *Queue, id uint64) {
	home := q.endpoint.Load()
	if home == nil && r.op == nil {
		return // neither has an endpoint to report through
	}
	if home == nil {
		home = q.bind(r.op.e)
	}
	if r.op == nil || r.op.e != home {
		go q.forward(home, r, id)
		return
	}
	home.lock()
	defer home.unlock()
	if !r.current() || r.op.awaited {
		q.add(home, id, completion{err: errStale()})
	} else {
		q.take(r.op, id)
	}
}

// take has the queue get an op's outcome, now or when it ends.
func (q *Queue) take(o *op, id uint64) {
	o.awaited, o.queued, o.queue, o.queueID = true, true, q, id
	if !o.pending {
		q.push(o)
	}
}

// add queues an outcome that has no op of the queue's endpoint.
func (q *Queue) add(home *Endpoint, id uint64, c completion) {
	o := home.newOp(queueOp, nil, nil)
	o.pending, o.unusual, o.status, o.err, o.receipt = false, true, c.status, c.err, c.receipt
	q.take(o, id)
}

// forward waits for a request that another lock guards.
func (q *Queue) forward(home *Endpoint, r Request, id uint64) {
	c := r.complete(context.Background())
	home.lock()
	defer home.unlock()
	q.add(home, id, c)
}

func (q *Queue) bind(e *Endpoint) *Endpoint {
	q.bindMu.Lock()
	defer q.bindMu.Unlock()
	if q.endpoint.CompareAndSwap(nil, e) && q.bound != nil {
		close(q.bound)
	}
	return q.endpoint.Load()
}

func (q *Queue) awaitBinding(ctx context.Context) (*Endpoint, error) {
	q.bindMu.Lock()
	if q.bound == nil {
		q.bound = make(chan struct{})
	}
	e := q.endpoint.Load()
	q.bindMu.Unlock()
	if e != nil {
		return e, nil
	}
	select {
	case <-q.bound:
		return q.endpoint.Load(), nil
	case <-ctx.Done():
		return nil, opError("wait", nil, ctx.Err())
	}
}

func (q *Queue) push(o *op) {
	q.done.Push(o)
	if q.waiters.line.Len() > 0 {
		q.waiters.finishAll(nil) // all of them, since the first might take only a part and never come back
	}
}

// A Put takes the ith outcome of a call. The status is the op's, and holds only until it returns.
type Put func(i int, id uint64, status *Status, err error)

// Poll makes progress, and passes up to limit outcomes to put.
func (q *Queue) Poll(limit int, put Put) int {
	e := q.endpoint.Load()
	if e == nil {
		return 0
	}
	e.lock()
	defer e.unlock()
	e.flush()
	if q.done.Len() < max(limit, 1) && !e.stopped {
		e.pollAndWork(nil)
	}
	return q.pop(limit, put)
}

// spinPasses over shared memory take about as long as one that asks the kernel, or as a few calls from C.
const spinPasses = 16

// Spin is Poll for a caller who has nothing else to do. It looks for longer, and runs jobs itself.
func (q *Queue) Spin(limit int, put Put) int {
	e := q.endpoint.Load()
	if e == nil {
		return 0
	}
	e.lock()
	defer e.unlock()
	e.flush()
	passes := spinPasses
	if e.ports.useNetwork {
		passes = 1
	}
	for ; q.done.Len() == 0 && passes > 0 && !e.stopped; passes-- {
		e.poll()
		switch jobs := &e.loop.Jobs; {
		case jobs.Len() == 0:
		case jobs.At(0).Waits:
			e.yieldLock(false)
		default:
			e.runJob(jobs.Pop())
			e.flush()
		}
		if e.mu.Wanted() {
			break
		}
	}
	return q.pop(limit, put)
}

func (q *Queue) pop(limit int, put Put) (n int) {
	for ; n < limit && q.done.Len() > 0; n++ {
		o := q.done.Pop()
		if o.unusual {
			o.receipt.handOver()
			put(n, o.queueID, &o.status, o.err)
			o.free()
		} else {
			put(n, o.queueID, &o.status, nil)
			o.awaited, o.queued, o.queue = false, false, nil
			o.recycle()
		}
	}
	return n
}

// Wait passes up to limit outcomes to put, waiting until there is at least one.
func (q *Queue) Wait(ctx context.Context, limit int, put Put) (n int, err error) {
	if limit == 0 {
		return 0, nil
	}
	e := q.endpoint.Load()
	if e == nil {
		e, err = q.awaitBinding(ctx)
		if err != nil {
			return 0, err
		}
	}
	e.lock()
	defer e.unlock()
	e.flush()
	for q.done.Len() == 0 {
		if e.stopped {
			return 0, opError("wait", nil, errs.ErrClosed)
		}
		o := e.newOp(queueOp, nil, nil)
		q.waiters.push(o)
		e.queueWaits.push(o)
		if next := e.matcher.receives.Front(); next != nil && next.Value.peer != nil {
			e.watchRing(o, next.Value.peer)
		}
		if _, err := e.run(ctx, o); err != nil && q.done.Len() == 0 {
			return 0, err
		}
	}
	return q.pop(limit, put), nil
}
