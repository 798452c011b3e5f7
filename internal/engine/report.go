package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// A message that was not delivered is reported: by the error of its own request, by any
// error that says that its peer has ended, or else by Close. An error counts only once
// a caller has been handed it.

// maxNamedLosses bounds the ended peers that Endpoint.Close names. It counts the rest.
const maxNamedLosses = 64

// A Role says whose an operation is, and so how it bears on that report.
type Role uint8

// Package fabric documents these.
const (
	Foreground Role = iota
	Background      // its error tells the program nothing
	Expendable      // and its message is not missed
)

// losses are the ended peers whose undelivered messages the program has not heard of.
type losses struct {
	// mu guards these and each peer's loss. It is not the endpoint's lock, since a Queue
	// of another endpoint may hand an error over. Nothing else is locked under it.
	mu    sync.Mutex
	count int
	named []*Peer
}

// A loss is what one peer may have missed.
type loss struct {
	undelivered int   // sends that failed during Close, or completed and were never acknowledged
	unclaimed   int   // other failed sends, whose errors no caller has taken
	cause       error // of the latest of those failures

	ended   bool
	closed  bool // by us, before it ended
	told    bool // a caller knows that it has ended
	counted bool // among the losses
}

func (l *loss) messages() int {
	if l.told {
		return l.undelivered
	}
	return l.undelivered + l.unclaimed
}

// updateLoss changes the peer's loss, and keeps the endpoint's in step.
func (p *Peer) updateLoss(change func(*loss)) {
	all, l := &p.e.losses, &p.loss
	all.mu.Lock()
	defer all.mu.Unlock()
	change(l)
	unreported := l.ended && l.messages() > 0 && (l.closed || !l.told)
	switch {
	case unreported == l.counted:
	case unreported:
		all.count++
		if len(all.named) < maxNamedLosses {
			all.named = append(all.named, p)
		}
	default:
		all.count--
		all.named = slices.DeleteFunc(all.named, func(other *Peer) bool { return other == p })
	}
	l.counted = unreported
}

// A receipt is what a caller learns by being handed an error.
type receipt struct {
	peer      *Peer // nil if nothing
	unclaimed bool  // that this send failed
	ended     bool  // that the peer has ended
}

// receiptFor describes an error that concerns the peer, which may be nil.
func (p *Peer) receiptFor(role Role, cause error) receipt {
	if p == nil || role != Foreground {
		return receipt{}
	}
	return receipt{peer: p, ended: p.err != nil && errors.Is(cause, p.err) || p.theyAreClosing && errors.Is(cause, ErrPeerClosed)}
}

// sign records that a caller has the error. It does not need the endpoint's lock.
func (r receipt) sign() {
	if !r.unclaimed && !r.ended {
		return
	}
	r.peer.updateLoss(func(l *loss) {
		l.told = l.told || r.ended
		if r.unclaimed && l.unclaimed > 0 {
			l.unclaimed--
		}
	})
}

// countFailure adds an op that has failed to its peer's loss, if it had something to deliver.
func (o *op) countFailure(cause error) {
	delivers := o.kind.outgoing() && o.kind != readOp && o.role != Expendable
	if !delivers || o.afterClose || errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded) {
		return
	}
	p := o.peer
	o.receipt.unclaimed = !p.closing && o.role == Foreground
	p.updateLoss(func(l *loss) {
		l.cause = cause
		if p.closing {
			l.undelivered++
		} else {
			l.unclaimed++
		}
	})
}

// takeReport says, once, what was not delivered to a peer that has ended.
func (p *Peer) takeReport() error {
	var count int
	var cause error
	p.updateLoss(func(l *loss) {
		count, cause = l.messages(), l.cause
		l.undelivered, l.unclaimed = 0, 0
	})
	switch {
	case count == 0:
		return nil
	case errors.Is(p.err, ErrPeerLost) || cause == nil && p.gaveUp == nil:
		cause = p.err
	case p.gaveUp != nil:
		cause = p.gaveUp
	}
	return opError("close", p, fmt.Errorf("up to %d messages may not have been delivered: %w", count, cause))
}

// takeReports is takeReport for every peer whose loss is still unreported.
func (all *losses) takeReports() (errs []error) {
	all.mu.Lock()
	named, more := slices.Clone(all.named), all.count-len(all.named)
	all.mu.Unlock()
	for _, p := range named {
		errs = append(errs, p.takeReport())
	}
	if more > 0 {
		errs = append(errs, opError("close", nil, fmt.Errorf("messages to %d more peers may not have been delivered: %w", more, ErrPeerLost)))
	}
	return errs
}
