package engine

import (
	"errors"

	"github.com/weft-fabric/weft/internal/errs"
)

// Failures count failed operations by cause. Package fabric documents them.
type Failures struct {
	PeerLost, PeerClosed, Closed, Truncated, AccessRefused, Fault, Cancelled, Other uint64
}

func (f *Failures) add(cause error) {
	switch {
	case errors.Is(cause, errs.ErrPeerLost): // first, since it wraps its reason
		f.PeerLost++
	case errors.Is(cause, errs.ErrPeerClosed):
		f.PeerClosed++
	case errors.Is(cause, errs.ErrClosed):
		f.Closed++
	case errors.Is(cause, errs.ErrTruncated):
		f.Truncated++
	case errors.Is(cause, errs.ErrAccess), errors.Is(cause, errs.ErrMisaligned):
		f.AccessRefused++
	case errors.Is(cause, errs.ErrFault):
		f.Fault++
	case isContextError(cause):
		f.Cancelled++
	default:
		f.Other++
	}
}

// countFailure counts a failed operation for the endpoint, and for its peer unless that is nil.
func (e *Endpoint) countFailure(p *Peer, cause error) {
	e.totals.Failures.add(cause)
	if p != nil {
		p.failures.add(cause)
	}
}

// countsAsFailure leaves out waits that move no data, and the ways in which a library's
// operations end in a healthy program.
func (o *op) countsAsFailure(cause error) bool {
	switch {
	case o.kind == acceptOp, o.kind == queueOp, o.kind == discardOp, o.kind == drainOp, o.role == Expendable:
		return false
	case o.role == Background:
		return !isContextError(cause) && !errors.Is(cause, errs.ErrClosed) && !errors.Is(cause, errs.ErrPeerClosed)
	}
	return true
}

// failSend counts a send that fails before it has an op, and returns its error.
func (p *Peer) failSend(cause error) error {
	p.e.countFailure(p, cause)
	return opError("send", p, cause)
}
