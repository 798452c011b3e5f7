package engine

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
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
	h, body := wire.Header{Kind: wire.Announce, A: o.entry.Space, B: o.entry.Tag}, p.e.host.Scratch()
	if o.dataSize() > 0 {
		h.Flags, body = wire.HasData, wire.AppendUint64(body, o.status.Data)
	}
	head := s.headOf(o)
	if head > 0 {
		h.Flags, body = h.Flags|wire.HasHead, wire.AppendLength(body, head)
		body = body[:len(body)+head]
		if !o.gather(body[len(body)-head:]) {
			s.finish(o, errs.ErrLocalFault)
			return true
		}
	}
	p.paths.Primary.Counts.MessagesSent++
	a := p.e.announcements.Get()
	a.op, o.owner = o, a
	o.layOut(&a.memory, head, o.length())
	offer := p.transfers.Offer(&a.outgoing, a, &a.memory, s.keysFor(o, head))
	s.credit.Spend(credit.Cost(paidFor(head, offer)))
	if o.mode >= sendUnasked && len(o.buf) > 0 {
		h.Flags = wire.Unasked
	}
	p.stream.Send(h, offer.Append(body))
	if h.Flags == wire.Unasked && len(offer.Keys) == 0 {
		p.transfers.SendUnasked(&a.outgoing)
	}
	return true
}

// keysFor says how many keys a send's offer may have.
func (s *sender) keysFor(o *op, head int) int {
	switch {
	case o.mode == sendCopy: // a block is not worth registering
		return 0
	case s.credit.CanSend(credit.Cost(head + wire.MaxOfferSize)):
		return wire.MaxKeys
	}
	return wire.FreeKeys
}

// paidFor is how many of an announcement's bytes take credit as a payload would.
func paidFor(head int, offer wire.Offer) int {
	if len(offer.Keys) > wire.FreeKeys {
		return head + wire.MaxOfferSize
	}
	return head
}

// maxHead leaves room for the rest of an announcement in the smallest frame.
const maxHead = provider.MinBody - wire.MaxOfferSize - 128

// headOf says how many bytes go with a send's announcement: all but its last buffer's, if they are
// few. That leaves one buffer to offer, which can then be read directly.
func (s *sender) headOf(o *op) int {
	if o.parts.size == 0 {
		return 0
	}
	head := o.parts.size - len(o.parts.list[len(o.parts.list)-1])
	if head > maxHead || !s.credit.CanSend(credit.Cost(head)) {
		return 0
	}
	return head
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
