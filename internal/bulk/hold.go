package bulk

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

// A job that uses a transfer's memory holds it. An Incoming does not end while it is held.
// An Outgoing does, and leaves a Loan that says when the memory is free.

// A Loan is the jobs that read one Outgoing's memory.
type Loan struct {
	shared   *Shared
	jobs     int
	borrower Borrower
}

// A Borrower waits for a Loan to end.
type Borrower interface{ LoanEnded() }

// Notify has b told when the last job ends. It must follow the Withdraw that returned the Loan.
func (l *Loan) Notify(b Borrower) { l.borrower = b }

// Release implements [schedule.Hold].
func (l *Loan) Release() {
	l.jobs--
	if b := l.borrower; l.jobs == 0 && b != nil {
		l.free()
		b.LoanEnded()
	}
}

func (l *Loan) free() {
	l.borrower = nil
	l.shared.loans.Put(l)
}

func (t *Transfers) hold(x *Outgoing) schedule.Hold {
	if x.loan == nil {
		x.loan = t.shared.loans.Get()
		x.loan.shared = t.shared
	}
	x.loan.jobs++
	return x.loan
}

// heldIncoming is an Incoming as a schedule.Hold.
type heldIncoming Incoming

func (x *Incoming) hold() schedule.Hold {
	x.copying++
	return (*heldIncoming)(x)
}

func (h *heldIncoming) Release() {
	h.copying--
	(*Incoming)(h).settle()
}

// OffloadLent implements that method of [provider.Offloader].
func (t *Transfers) OffloadLent(job provider.Job, token uint64) bool {
	x := t.Find(token)
	if x != nil {
		t.task.Offload(schedule.Job{Work: job, Hold: t.hold(x)})
	}
	return x != nil
}

// OffloadLanding implements that method of [provider.Offloader]. It takes no job for a
// transfer that waits for its jobs to end, which a stream of new ones could keep from happening.
func (t *Transfers) OffloadLanding(job provider.Job, h *wire.Header) bool {
	switch x := t.named(h); {
	case x == nil: // it is early, and has a place of its own
		t.task.Offload(schedule.Job{Work: job})
	case x.interrupted || len(x.overlaps.deferred) > 0:
		return false
	default:
		t.task.Offload(schedule.Job{Work: job, Hold: x.hold()})
	}
	return true
}
