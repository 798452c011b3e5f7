package engine

import (
	"errors"

	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A fetch brings an announced message into the receive that it has matched.
type fetch struct {
	peer     *Peer
	op       *op // nil while it is staging
	message  *message
	block    *block.Block // that it fills, in place of the op's buffer
	reserved int          // for that in the budget, if it began as staging
	claim    *Claim       // that held the message, and takes it back if the fetch is cancelled
	memory   bulk.Layout
	incoming bulk.Incoming

	cancelled error // the cause, while the cancellation waits
	deferred  bool  // it is among those that resolveCancels considers
	restarted bool  // it was cancelled too late, and has been begun again
}

func (m *message) startFetch(o *op, held *Claim) {
	if !o.whole {
		m.unstage()
	}
	f := m.fetch
	staging := f != nil
	if !staging {
		f = m.newFetch()
	}
	f.op, f.claim, o.owner = o, held, f
	m.from.in.fetches++
	switch {
	case staging:
	case o.needsBlock(m.size):
		f.startInto(block.Get(m.size))
	case !o.scatter(m.head()):
		f.consume(0, wire.Fault, errs.ErrLocalFault)
	default:
		o.layOut(&f.memory, len(m.head()), m.size)
		f.start()
	}
}

func (m *message) newFetch() *fetch {
	m.fetch = m.from.e.matcher.freeFetches.Get()
	m.fetch.peer, m.fetch.message = m.from, m
	return m.fetch
}

func (f *fetch) startInto(b *block.Block) {
	f.block = b
	f.memory.Add(b.Bytes[copy(b.Bytes, f.message.head()):], 0)
	f.start()
}

func (f *fetch) start() {
	p := f.peer
	f.readOffer()
	if p.ring != nil {
		p.transfers.Tune(&f.incoming, f.memory.Size)
	}
	p.transfers.Start(&f.incoming, f, &f.memory)
}

func (f *fetch) readOffer() {
	f.incoming.Theirs = f.message.transfer
	if offer := f.message.offer(); len(offer) > 0 {
		r := wire.NewReader(offer)
		f.incoming.Keys = r.Offer(f.incoming.Keys).Keys
	}
}

// cancel implements owner.
func (f *fetch) cancel(_ *op, cause error) {
	if !f.restarted && !f.incoming.Aborted() {
		f.cancelled = cause
		f.peer.transfers.Interrupt(&f.incoming)
	}
}

// abort fails the receive, and the send too.
func (f *fetch) abort(cause error) {
	f.cancelled = cause
	f.peer.transfers.Abort(&f.incoming)
}

// Filled implements bulk.Target.
func (f *fetch) Filled() {
	if f.op == nil {
		f.staged()
		return
	}
	length := f.message.size
	if f.block == nil {
		length = min(length, f.op.length())
	}
	f.op.block, f.block = f.block, nil
	f.consume(length, 0, nil)
}

// Stopped implements bulk.Target.
func (f *fetch) Stopped() {
	switch {
	case f.op == nil:
		f.stagingStopped()
	case f.message.lost != nil:
		f.rematch()
	case f.incoming.Faulted():
		f.consume(0, wire.Fault, errs.ErrLocalFault)
	case f.incoming.Aborted():
		f.consume(0, wire.Declined, f.cancelled)
	case f.cancelled != nil && f.claim != nil:
		f.putBack()
	case f.cancelled != nil && !f.message.overtaken:
		f.deferCancel()
	default:
		f.resume()
	}
}

// resume carries on with a fetch that was interrupted and cannot end. One that is
// cancelled reads directly if it can, which needs no help from a sender that may be stopped.
func (f *fetch) resume() {
	transfers := &f.peer.transfers
	if f.cancelled == nil || f.restarted || !f.message.hasEveryKey() {
		transfers.Want(&f.incoming)
		return
	}
	f.clearDeferred()
	f.restarted = true
	transfers.Pause(&f.incoming)
	f.readOffer()
	transfers.Start(&f.incoming, f, &f.memory)
}

// consume ends the receive and its message, and tells the sender how.
func (f *fetch) consume(length int, flags uint8, cause error) {
	r := &f.peer.in
	if f.claim == nil && r.fetches > 1 {
		r.noteTaken(f.op, f.message.entry.Envelope, f.message.entry.Order)
	}
	o, m := f.free()
	r.finishSend(m, flags)
	o.received(m.status(), length, cause)
	m.free()
}

// rematch returns a receive whose message is lost to the place it had, unless
// only that message would have done.
func (f *fetch) rematch() {
	claimed, cancelled := f.claim != nil, f.cancelled
	o, m := f.free()
	p, status, cause := m.from, m.status(), m.lost
	m.free()
	p.in.resolveSoon()
	switch matcher := &p.e.matcher; {
	case errors.Is(cause, errs.ErrFault):
		o.received(status, 0, cause)
	case claimed || o.peer != nil && p.in.err != nil:
		o.failReceive(cause) // even if it was cancelled, which would say that nothing is missing
	case cancelled != nil:
		o.failReceive(cancelled)
	case !matcher.match(o):
		matcher.receives.Restore(&o.entry)
	}
}

// free parts the receive from its message.
func (f *fetch) free() (*op, *message) {
	o, m, p := f.op, f.message, f.peer
	f.clearDeferred()
	p.in.fetches--
	if p.in.fetches == 0 {
		p.in.taken.Clear()
	}
	o.owner, m.fetch = nil, nil
	f.recycle()
	return o, m
}

func (f *fetch) recycle() {
	p := f.peer
	p.transfers.End(&f.incoming)
	f.memory.Reset()
	f.block.Free()
	p.in.credit.Return(f.reserved)
	f.reserved = 0
	f.peer, f.op, f.message, f.block, f.claim, f.cancelled, f.restarted = nil, nil, nil, nil, nil, nil, false
	p.e.matcher.freeFetches.Put(f)
}

// allFetches visits the peer's fetches that have an op. They may end meanwhile.
func (r *receiver) allFetches(yield func(*fetch) bool) {
	for x := range r.p.transfers.Incoming() {
		if f, ours := x.Target.(*fetch); ours && f.op != nil && !yield(f) {
			return
		}
	}
}
