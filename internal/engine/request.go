package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/errs"
)

// A Request names one use of an op.
type Request struct {
	op         *op
	generation uint64
}

func (r Request) current() bool { return r.op.generation == r.generation }

func (r Request) pending() bool { return r.current() && r.op.pending }

func errStale() error { return opError("wait", nil, errs.ErrStale) }

// Wait returns the outcome, cancelling the operation if ctx ends first.
func (r Request) Wait(ctx context.Context) (Status, error) {
	c := r.complete(ctx)
	c.handOver()
	return c.status, c.err
}

// complete is Wait, for an outcome that no caller has yet.
func (r Request) complete(ctx context.Context) completion {
	if r.op == nil {
		return completion{err: errStale()}
	}
	o, e := r.op, r.op.e
	e.lock()
	defer e.unlock()
	if !r.current() || o.awaited {
		return completion{err: errStale()}
	}
	// Later posts stay held back, so that a sliding window of them still coalesces.
	if o.pending || o.batch == e.batch {
		e.await(ctx, o)
	}
	c := o.completion()
	o.free()
	return c
}

// Done makes progress and reports whether the operation has ended.
func (r Request) Done() bool {
	if r.op == nil {
		return true
	}
	e := r.op.e
	e.lock()
	defer e.unlock()
	e.flush()
	if r.pending() {
		e.pollAndWork(r.op)
	}
	return !r.pending()
}

// Cancel asks the operation to end early.
func (r Request) Cancel() {
	if r.op == nil {
		return
	}
	e := r.op.e
	e.lock()
	defer e.unlock()
	if r.pending() {
		e.cancel(r.op, context.Canceled)
	}
}
