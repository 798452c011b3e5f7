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
	done     fifo.Queue[completion]
	waiters  opQueue

	bindMu sync.Mutex
	bound  chan struct{} // for those who wait before the first request
}

type completion struct {
	id     uint64
	status Status
	err    error
	receipt
}

// Notify sends the request's outcome to q.
func (r Request) Notify(q *Queue, id uint64) {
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
	switch o := r.op; {
	case !r.current() || o.awaited:
		q.push(completion{id: id, err: errStale()})
	case o.pending:
		o.awaited, o.unusual, o.queue, o.queueID = true, true, q, id
	default:
		q.push(o.completion(id))
		o.free()
	}
}

// forward waits for a request that another lock guards.
func (q *Queue) forward(home *Endpoint, r Request, id uint64) {
	c := r.complete(context.Background())
	c.id = id
	home.lock()
	defer home.unlock()
	q.push(c)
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

func (q *Queue) push(c completion) {
	q.done.Push(c)
	// All of them, since the first might take only a part and never come back.
	q.waiters.finishAll(nil)
}

// Wait passes up to limit outcomes to put, waiting until there is at least one.
func (q *Queue) Wait(ctx context.Context, limit int, put func(i int, id uint64, status Status, err error)) (n int, err error) {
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
		if _, err := e.run(ctx, o); err != nil && q.done.Len() == 0 {
			return 0, err
		}
	}
	for ; n < limit && q.done.Len() > 0; n++ {
		c := q.done.Pop()
		c.handOver()
		put(n, c.id, c.status, c.err)
	}
	return n, nil
}
