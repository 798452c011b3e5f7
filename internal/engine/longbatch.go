package engine

import (
	"math"
	"slices"

	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
)

// A longBatch has more segments than a target serves at once, and so is made as several
// accesses, one after another.
type longBatch struct {
	op     *op
	batch  rma.Batch
	rest   []rma.Segment
	access *rma.Access // nil between two

	cancelled error // meanwhile
}

func (s *sender) startLongBatch(o *op, batch rma.Batch, segments []rma.Segment) {
	// An empty segment at the furthest end has the first access refused if any would be.
	var end int64
	for _, segment := range segments {
		end = max(end, segment.Offset+min(int64(len(segment.Buf)), math.MaxInt64-segment.Offset))
	}
	b := &longBatch{op: o, batch: batch, rest: slices.Concat([]rma.Segment{{Offset: end}}, segments)}
	o.owner = b
	b.startNext()
	s.p.start()
}

func (b *longBatch) startNext() {
	batch, n := b.batch, min(len(b.rest), rma.MaxServed)
	batch.Notifies = batch.Notifies && n == len(b.rest)
	b.access = b.op.peer.rma.Initiator.NewBatch(b, &batch, b.rest[:n])
	b.rest = b.rest[n:]
	b.access.Start()
}

// Complete implements rma.Request.
func (b *longBatch) Complete(_ uint64, err error, loan *bulk.Loan) {
	b.access = nil
	switch {
	case err != nil || len(b.rest) == 0:
		b.op.peer.out.finishAfter(loan, b.op, err)
	case loan != nil:
		loan.Notify(b)
	default:
		b.LoanEnded()
	}
}

// LoanEnded implements bulk.Borrower.
func (b *longBatch) LoanEnded() {
	switch p := b.op.peer; {
	case b.cancelled != nil:
		p.out.finish(b.op, b.cancelled)
	case p.err != nil:
		p.out.finish(b.op, p.out.err)
	case p.closer.theyAreClosing:
		p.out.finish(b.op, errs.ErrPeerClosed)
	default:
		b.startNext()
	}
}

func (b *longBatch) cancel(_ *op, cause error) {
	b.cancelled = cause
	if b.access != nil {
		b.access.Cancel(cause)
	}
}
