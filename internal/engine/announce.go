package engine

import (
	"errors"

	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// An announcement is a send whose bytes stay here until a receive takes them.
type announcement struct {
	op       *op
	memory   bulk.Layout
	outgoing bulk.Outgoing
}

// announce tells the peer of a message, if there is room now.
func (s *sender) announce(o *op) bool {
	p := s.p
	if _, offered := p.transfers.Len(); !p.stream.Ready() || offered >= bulk.MaxOutgoing {
		return false
	}
	s.credit.Spend(credit.Overhead)
	p.paths.Primary.Counts.MessagesSent++
	a := p.e.announcements.Get()
	a.op, o.owner = o, a
	a.memory.Add(o.buf, 0)
	offer := p.transfers.Offer(&a.outgoing, a, &a.memory, o.mode != sendCopy) // a block is not worth registering
	h := wire.Header{Kind: wire.Announce, A: o.entry.Space, B: o.entry.Tag}
	if o.mode >= sendUnasked && len(o.buf) > 0 {
		h.Flags = wire.Unasked
	}
	p.stream.Send(h, offer.Append(p.e.host.Scratch()))
	if h.Flags == wire.Unasked && len(offer.Keys) == 0 {
		p.transfers.SendUnasked(&a.outgoing)
	}
	return true
}

func (s *sender) onFinished(h *wire.Header) {
	x := s.p.transfers.Find(h.A)
	if x == nil {
		return // it was withdrawn
	}
	a, ours := x.Source.(*announcement)
	switch {
	case !ours:
	case h.Flags == wire.Fault:
		a.end(true, errs.ErrRemoteFault)
	case h.Flags == wire.Declined:
		a.end(true, errDeclined)
	default:
		a.end(true, nil)
	}
	if !s.idle() {
		s.p.task.FlushSoon()
	}
}

// cancel implements owner.
func (a *announcement) cancel(o *op, cause error) {
	p, h := o.peer, wire.Header{Kind: wire.Withdraw, A: a.outgoing.ID()}
	if errors.Is(cause, errs.ErrFault) {
		h.Flags = wire.Fault
	}
	a.end(false, cause)
	p.stream.Send(h, nil)
}

// Faulted implements bulk.Source.
func (a *announcement) Faulted() { a.cancel(a.op, errs.ErrLocalFault) }

// end finishes the send. Unless the peer has finished with its bytes, they are taken back.
func (a *announcement) end(finished bool, cause error) {
	o, p := a.op, a.op.peer
	loan := p.transfers.Withdraw(&a.outgoing, finished)
	a.memory.Reset()
	a.op = nil
	p.e.announcements.Put(a)
	p.out.finishAfter(loan, o, cause)
}
