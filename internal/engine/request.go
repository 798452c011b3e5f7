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

// WaitApart returns the outcome, cancelling the operation if ctx ends first. It gives the fields
// apart for the same reason as TryWait.
func (r Request) WaitApart(ctx context.Context) (from *Peer, tag uint64, length, size int, data uint64, err error) {
	o := r.lockEnded(ctx)
	if o == nil {
		return nil, 0, 0, 0, 0, errStale()
	}
	from, tag, length, size, data, err = o.status.From, o.status.Tag, o.status.Len, o.status.Size, o.status.Data, o.err
	if err != nil {
		o.receipt.handOver()
	}
	o.free()
	o.e.unlock()
	return from, tag, length, size, data, err
}

// complete is WaitApart, for an outcome that no caller has yet.
func (r Request) complete(ctx context.Context) completion {
	o := r.lockEnded(ctx)
	if o == nil {
		return completion{err: errStale()}
	}
	defer o.e.unlock()
	defer o.free()
	return o.completion()
}

// lockEnded waits for the op to end, and returns it with the lock held. For a stale request it returns nil.
func (r Request) lockEnded(ctx context.Context) *op {
	if r.op == nil {
		return nil
	}
	o, e := r.op, r.op.e
	e.lock()
	if !r.current() || o.awaited {
		e.unlock()
		return nil
	}
	// Later posts stay held back, so that a sliding window of them still coalesces.
	if o.pending || o.batch == e.batch {
		e.await(ctx, o)
	}
	return o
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
