package engine

import "context"

// A Request names one use of an op.
type Request struct {
	op         *op
	generation uint64
}

func (r Request) current() bool { return r.op.generation == r.generation }

func (r Request) pending() bool { return r.current() && r.op.pending }

func errStale() error { return opError("wait", nil, ErrStale) }

// Wait returns the outcome, cancelling the operation if ctx ends first.
func (r Request) Wait(ctx context.Context) (Status, error) {
	if r.op == nil {
		return Status{}, errStale()
	}
	e := r.op.e
	if !e.mu.TryLock() {
		e.acquire()
	}
	e.freshenClock()
	o := r.op
	if !r.current() || o.awaited {
		e.unlock()
		return Status{}, errStale()
	}
	// Later posts stay held back, so that a sliding window of them still coalesces.
	if o.pending || o.batch == e.batch {
		e.await(ctx, o)
	}
	from, tag, length, size, err := o.status.From, o.status.Tag, o.status.Len, o.status.Size, o.err
	o.free()
	e.leave()
	e.mu.Unlock()
	return Status{from, tag, length, size}, err
}

// Done makes progress and reports whether the operation has ended.
func (r Request) Done() bool {
	if r.op == nil {
		return true
	}
	e := r.op.e
	e.lock()
	defer e.unlock()
	if e.flush(); r.pending() {
		e.poll()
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
