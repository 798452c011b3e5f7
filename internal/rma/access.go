package rma

import (
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Segment is part of a batch.
type Segment struct {
	Offset int64
	Buf    []byte
}

// A Batch describes a read or a write of segments.
type Batch struct {
	Write bool
	Key   Key

	Notifies bool
	Notice   Notice
}

// An Atomic is an operation on a word.
type Atomic struct {
	Op                AtomicOp
	Offset            int64
	Operand, Expected uint64
}

// A Request is whoever waits for an Access.
type Request interface {
	// Complete gives the outcome, once, and an atomic's old value. The Access is reused afterwards.
	// Its buffers are free now or, if there is a loan, when that ends.
	Complete(old uint64, err error, loan *bulk.Loan)
}

// An Access is one of our reads, writes or atomics.
type Access struct {
	initiator *Initiator
	request   Request
	needs     Rights // which also says what it does
	key       Key
	memory    bulk.Layout
	atomic    Atomic
	vector    Vector // in place of atomic, if it has an Element
	notice    optionalNotice

	id         uint64 // of its request; zero unless that is unanswered
	prev, next *Access
	queue      *accessQueue // that it waits in, or nil
	cancelled  error        // the cause, while the cancellation waits for the buffer to be safe

	incoming bulk.Incoming // for a read, or a leased write
	outgoing bulk.Outgoing // for any other write that is not inline
}

func (a *Access) leaseKey() leaseKey { return leaseKey{a.key, a.needs == RemoteWrite} }

func (a *Access) inline() bool { return len(a.memory.Pieces) == 1 && a.memory.Size <= MaxInline }

// Cancel ends the access now, or as soon as its buffers are safe.
func (a *Access) Cancel(cause error) {
	in := a.initiator
	if a.incoming.ID() != 0 {
		a.cancelled = cause
		in.s.transfers.Interrupt(&a.incoming)
		return
	}
	if r, ok := in.requests.Get(a.id); ok && a.needs != RemoteRead {
		r.fence = true
		in.requests.Set(a.id, r)
		in.fences++
	}
	a.finish(0, cause)
}

// finish ends an access that has no direct copy under way.
func (a *Access) finish(old uint64, cause error) {
	in, request := a.initiator, a.request
	s := in.s
	if r, ok := in.requests.Get(a.id); ok {
		r.access = nil
		in.requests.Set(a.id, r)
		if a.incoming.ID() != 0 || a.outgoing.ID() != 0 {
			s.stream.Send(wire.Header{Kind: wire.Done, A: a.id}, nil) // the target can stop serving it
		}
	}
	if a.queue != nil {
		a.queue.remove(a)
	}
	if a.incoming.ID() != 0 {
		s.transfers.End(&a.incoming)
	}
	var loan *bulk.Loan
	if a.outgoing.ID() != 0 {
		loan = s.transfers.Withdraw(&a.outgoing, a.id == 0)
	}
	if in.err != nil {
		s.task.FlushSoon() // a Close may be waiting for it
	}
	a.memory.Reset()
	a.initiator, a.request, a.id, a.cancelled, a.notice.set = nil, nil, 0, nil, false
	if a.vector.Element != 0 {
		a.vector = Vector{}
	}
	s.domain.accesses.Put(a)
	request.Complete(old, cause, loan)
}

// Faulted implements [bulk.Source].
func (a *Access) Faulted() { a.Cancel(errs.ErrLocalFault) }

// Filled implements [bulk.Target].
func (a *Access) Filled() {
	if a.needs == RemoteRead {
		a.initiator.borrow(a.leaseKey())
	}
	a.finish(0, nil)
}

// Stopped implements [bulk.Target].
func (a *Access) Stopped() {
	in, cause := a.initiator, a.cancelled
	switch {
	case a.needs == RemoteWrite:
		in.fence(a.leaseKey())
	case a.incoming.Faulted():
		cause = errs.ErrLocalFault
	case cause == nil:
		cause = in.err
		in.forgetLease(a.incoming.FailedOn(), a.leaseKey())
	}
	if cause != nil {
		a.finish(0, cause)
		return
	}
	// Its lease did not hold, or its memory has been paged in, so ask the target.
	in.s.transfers.End(&a.incoming)
	in.waiting.push(a)
	in.s.task.FlushSoon()
}

// An accessQueue is the accesses that wait their turn to be requested.
type accessQueue struct{ front, back *Access }

func (q *accessQueue) push(a *Access) {
	a.prev, a.queue = q.back, q
	if q.back != nil {
		q.back.next = a
	} else {
		q.front = a
	}
	q.back = a
}

func (q *accessQueue) remove(a *Access) {
	if a.prev != nil {
		a.prev.next = a.next
	} else {
		q.front = a.next
	}
	if a.next != nil {
		a.next.prev = a.prev
	} else {
		q.back = a.prev
	}
	a.prev, a.next, a.queue = nil, nil, nil
}
