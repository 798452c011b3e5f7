package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/internal/errs"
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
	named []*loss
}

// A loss is what one peer may have missed.
type loss struct {
	p *Peer

	undelivered int   // sends that failed during Close, or completed and were never acknowledged
	unclaimed   int   // other failed sends, whose errors no caller has taken
	cause       error // of the latest of those failures

	ended   bool
	closed  bool // by us, before it ended
	told    bool // a caller knows that the peer has closed or is lost
	counted bool // among the losses
}

func (l *loss) messages() int {
	if l.told {
		return l.undelivered
	}
	return l.undelivered + l.unclaimed
}

// update makes a change, and keeps the endpoint's losses in step.
func (l *loss) update(change func()) {
	all := &l.p.e.losses
	all.mu.Lock()
	defer all.mu.Unlock()
	change()
	unreported := l.ended && l.messages() > 0 && (l.closed || !l.told)
	switch {
	case unreported == l.counted:
	case unreported:
		all.count++
		if len(all.named) < maxNamedLosses {
			all.named = append(all.named, l)
		}
	default:
		all.count--
		all.named = slices.DeleteFunc(all.named, func(other *loss) bool { return other == l })
	}
	l.counted = unreported
}

// add counts an op that is about to fail, if it had something to deliver.
func (l *loss) add(o *op, cause error) {
	if !o.counted || isContextError(cause) {
		return
	}
	closing := l.p.closer.closing
	o.receipt.unclaimed = !closing && o.role == Foreground
	l.update(func() {
		l.cause = cause
		if closing {
			l.undelivered++
		} else {
			l.unclaimed++
		}
	})
}

// end counts the messages that were never acknowledged, unless the peer chose to drop them.
func (l *loss) end(unacknowledged int) {
	c := &l.p.closer
	l.update(func() {
		l.ended, l.closed = true, c.closing
		if !c.theyAreClosing {
			l.undelivered += unacknowledged
		}
	})
}

// takeReport says, once, what was not delivered to a peer that has ended.
func (l *loss) takeReport() error {
	var count int
	var cause error
	l.update(func() {
		count, cause = l.messages(), l.cause
		l.undelivered, l.unclaimed = 0, 0
	})
	if count == 0 {
		return nil
	}
	p := l.p
	cause = cmp.Or(p.closer.gaveUp, cause, p.err)
	if errors.Is(p.err, errs.ErrPeerLost) {
		cause = p.err
	}
	return opError("close", p, fmt.Errorf("up to %d messages may not have been delivered: %w", count, cause))
}

// takeReports is takeReport for every peer whose loss is still unreported.
func (all *losses) takeReports() (reports []error) {
	all.mu.Lock()
	named, more := slices.Clone(all.named), all.count-len(all.named)
	all.mu.Unlock()
	for _, l := range named {
		reports = append(reports, l.takeReport())
	}
	if more > 0 {
		reports = append(reports, opError("close", nil, fmt.Errorf("messages to %d more peers may not have been delivered: %w", more, errs.ErrPeerLost)))
	}
	return reports
}

// A receipt is what a caller learns by being handed an error.
type receipt struct {
	loss      *loss // nil if nothing
	unclaimed bool  // that this send failed
	ended     bool  // that the peer has closed or is lost
}

// receiptFor describes an error that concerns a peer, which may be nil.
func receiptFor(p *Peer, role Role, cause error) receipt {
	if p == nil || role != Foreground {
		return receipt{}
	}
	ended := p.err != nil && errors.Is(cause, p.err) || p.closer.theyAreClosing && errors.Is(cause, errs.ErrPeerClosed)
	return receipt{loss: &p.loss, ended: ended && !p.closer.closing}
}

// handOver records that a caller has the error. It does not need the endpoint's lock.
func (r receipt) handOver() {
	if !r.unclaimed && !r.ended {
		return
	}
	l := r.loss
	l.update(func() {
		l.told = l.told || r.ended
		if r.unclaimed && l.unclaimed > 0 {
			l.unclaimed--
		}
	})
}
