package engine

import (
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/internal/match"
)

// A cancelled fetch returns its message to the place that it had. It cannot if a later
// message has gone to a receive that would have taken this one, since that would break
// their order. While that other receive is itself fetching, it may yet be cancelled too.

// maxPromptResolve bounds the transfers that each cancellation may cost a look at. With
// more, cancellations wait for the next tick and share the look.
const maxPromptResolve = 256

func (f *fetch) putBack() {
	p, claim, cause := f.peer, f.claim, f.cancelled
	p.transfers.Pause(&f.incoming)
	o, m := f.free()
	if claim != nil {
		claim.message = m
	} else {
		p.e.matcher.offer(m, p.e.matcher.receives.Take(m.entry.Envelope))
	}
	o.failReceive(cause)
}

// deferCancel leaves a cancelled fetch to resolveCancels.
func (f *fetch) deferCancel() {
	r := &f.peer.in
	if !f.deferred {
		f.deferred = true
		r.deferredCancels++
	}
	r.resolveSoon()
}

func (f *fetch) clearDeferred() {
	if f.deferred {
		f.deferred = false
		f.peer.in.deferredCancels--
	}
}

func (r *receiver) resolveSoon() {
	if r.deferredCancels > 0 {
		r.resolveDue = true
		r.p.task.FlushSoon()
		r.p.task.TickSoon()
	}
}

func (r *receiver) resolveIfCheap() {
	if incoming, _ := r.p.transfers.Len(); incoming <= maxPromptResolve {
		r.resolveCancels()
	}
}

// resolveScratch is the memory that resolveCancels reuses.
type resolveScratch struct {
	fetches []*fetch
	staying match.History
}

// resolveCancels goes from the latest message to the earliest to find the cancelled fetches that
// nothing overtakes, and then puts their messages back in order.
func (r *receiver) resolveCancels() {
	r.resolveDue = false
	r.markOvertaken()
	v := &r.p.e.matcher.scratch
	for f := range r.allFetches {
		if f.claim == nil {
			v.fetches = append(v.fetches, f)
		}
	}
	slices.SortFunc(v.fetches, func(a, b *fetch) int { return cmp.Compare(a.message.entry.Order, b.message.entry.Order) })
	for i, f := range slices.Backward(v.fetches) {
		entry, stopped := &f.message.entry, f.deferred && !f.incoming.Copying()
		if stopped && !f.message.overtaken && !v.staying.Overtook(entry.Envelope, entry.Order) {
			continue
		}
		v.staying.Add(entry.Envelope, entry.Order, f.op.entry.Ignore)
		v.fetches[i] = nil
		if stopped {
			f.resume()
		}
	}
	for _, f := range v.fetches {
		if f != nil {
			f.putBack()
		}
	}
	v.staying.Clear()
	v.fetches = slices.Delete(v.fetches, 0, len(v.fetches))
}

// noteTaken records that a receive has a message for good, while an earlier one might be put back.
func (r *receiver) noteTaken(o *op, message match.Envelope, order uint64) {
	if r.fetches == 0 {
		return
	}
	r.taken.Add(message, order, o.entry.Ignore)
	if incoming, _ := r.p.transfers.Len(); r.taken.Len() > 2*incoming+64 {
		r.markOvertaken()
	}
}

// markOvertaken moves what the history says to the messages that it concerns, and clears it.
func (r *receiver) markOvertaken() {
	for f := range r.allFetches {
		if m := f.message; r.taken.Overtook(m.entry.Envelope, m.entry.Order) {
			m.overtaken = true
		}
	}
	r.taken.Clear()
}
