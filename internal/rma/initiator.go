package rma

import (
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// MaxRequests is the most that a target serves for one peer at once. More wait their turn.
	MaxRequests = 256

	// MaxServed is the most segments that those have between them.
	MaxServed = 1 << 16

	// MaxSegments is the most that a user's batch may have.
	MaxSegments = 1 << 20

	// MaxInline leaves room for the rest of a request in the smallest frame.
	MaxInline = provider.MinBody - 64
)

// An Initiator makes our accesses to a peer's regions.
type Initiator struct {
	s   *Session
	err error // why no more reads may be requested

	waiting      accessQueue
	notifying    accessQueue // these need credit too, and must not hold up the others
	notifiedLast bool

	// A request is remembered until its result, even if it is cancelled, since
	// that is how long it counts against the target's limits.
	requests slots.Table[request]
	segments int // in those

	// The bytes of a write that was cancelled, or failed on its direct way, may still
	// land. Later requests wait for the results that say they cannot.
	fences int

	borrowed map[*failover.Conn]*leases
}

type request struct {
	access   *Access // nil once nobody waits
	segments int
	fence    bool
}

// CheckBatch says why a batch can never be made, or is nil.
func CheckBatch(segments []Segment) error {
	if len(segments) > MaxSegments {
		return fmt.Errorf("%w: the batch has %d segments and the limit is %d: split it", errs.ErrLimit, len(segments), MaxSegments)
	}
	for _, s := range segments {
		if s.Offset < 0 {
			return fmt.Errorf("%w: the offset is %d", errs.ErrAccess, s.Offset)
		}
	}
	return nil
}

func (in *Initiator) newAccess(r Request, needs Rights, key Key) *Access {
	a := in.s.domain.accesses.Get()
	a.initiator, a.request, a.needs, a.key = in, r, needs, key
	return a
}

// NewBatch makes a read or a write of up to MaxServed segments that CheckBatch allows.
func (in *Initiator) NewBatch(r Request, b *Batch, segments []Segment) *Access {
	a := in.newAccess(r, RemoteRead, b.Key)
	if b.Write {
		a.needs = RemoteWrite
	}
	if b.Notifies {
		a.notice = optionalNotice{b.Notice, true}
	}
	for _, s := range segments {
		a.memory.Add(s.Buf, int(s.Offset))
	}
	return a
}

// NewAtomic makes an atomic access.
func (in *Initiator) NewAtomic(r Request, key Key, atomic Atomic) *Access {
	a := in.newAccess(r, RemoteAtomic, key)
	a.atomic = atomic
	return a
}

// NewVector makes an atomic access of a Vector that has passed its Check.
func (in *Initiator) NewVector(r Request, key Key, v Vector) *Access {
	a := in.newAccess(r, RemoteAtomic, key)
	a.vector = v
	a.memory.Add(v.Old, int(v.Offset))
	return a
}

// Start sends an access on its way, directly if it has a lease.
func (a *Access) Start() {
	in := a.initiator
	in.s.countStarted(a.needs)
	if a.notice.set { // the target would not see the end of a leased write
		in.notifying.push(a)
		in.Flush()
		return
	}
	large := a.needs == RemoteWrite && a.memory.Size > MaxInline
	if (a.needs == RemoteRead || large) && in.fences == 0 {
		a.incoming.Keys = in.appendLeases(a.incoming.Keys, a)
	}
	if len(a.incoming.Keys) == 0 {
		in.waiting.push(a)
		in.Flush()
		return
	}
	a.incoming.Reverse = large
	in.s.transfers.Start(&a.incoming, a, &a.memory)
}

// Flush sends as many of the waiting requests as the target has room for.
func (in *Initiator) Flush() {
	for a := in.next(); a != nil && in.s.stream.Ready(); a = in.next() {
		segments := len(a.memory.Pieces)
		if in.fences > 0 || in.requests.Len() >= MaxRequests || in.segments+segments > MaxServed {
			return
		}
		if in.err != nil && a.needs == RemoteRead {
			a.finish(0, in.err)
			continue
		}
		if a.needs == RemoteRead && !a.inline() && !a.memory.Present(a.memory.Size, true) {
			in.waiting.remove(a)
			in.s.transfers.PageIn(&a.incoming, a, &a.memory)
			continue
		}
		kind, flags, body, sound := in.encode(a)
		if !sound {
			a.finish(0, errs.ErrLocalFault)
			continue
		}
		if a.notice.set {
			in.s.credit.Spend(credit.Overhead)
		}
		in.notifiedLast = a.notice.set
		a.queue.remove(a)
		in.segments += segments
		a.id = in.requests.Add(request{access: a, segments: segments})
		in.s.stream.Send(wire.Header{Kind: kind, Flags: flags, A: a.id, B: a.key.ID}, body)
	}
}

// next returns the access whose turn it is, or nil. The two queues take turns.
func (in *Initiator) next() *Access {
	if a := in.notifying.front; a != nil && in.s.credit.CanNotify() && (in.waiting.front == nil || !in.notifiedLast) {
		return a
	}
	return in.waiting.front
}

// AwaitsCredit reports whether a write waits for room for its notice.
func (in *Initiator) AwaitsCredit() bool {
	return in.notifying.front != nil && !in.s.credit.CanNotify()
}

// encode prepares an access's request, and any transfer that it needs. It is not sound
// if the memory faults.
func (in *Initiator) encode(a *Access) (kind wire.Kind, flags uint8, body []byte, sound bool) {
	s, memory := in.s, &a.memory
	if !a.inline() {
		in.sendExtents(memory.Pieces)
	} else {
		s.paths.SmallAccess()
	}
	body = append(s.host.Scratch(), a.key.Secret[:]...)
	if a.notice.set {
		flags, body = wire.Notifies, a.notice.append(body)
	}
	switch {
	case a.vector.Element != 0:
		return a.vector.encode(body)
	case a.needs == RemoteAtomic:
		body = wire.AppendUint64(wire.AppendUint64(wire.AppendLength(body, int(a.atomic.Offset)), a.atomic.Operand), a.atomic.Expected)
		return wire.Atomic, uint8(a.atomic.Op), body, true
	case a.needs == RemoteRead && a.inline():
		return wire.Load, 0, extentOf(memory.Pieces[0]).Append(body), true
	case a.needs == RemoteRead:
		s.transfers.Expect(&a.incoming, a, memory)
		return wire.Get, 0, wire.AppendUint64(body, a.incoming.ID()), true
	case a.inline():
		body = wire.AppendLength(body, memory.Pieces[0].Remote)
		return wire.Store, flags, body[:len(body)+memory.Size], memory.Gather(body[len(body):][:memory.Size], 0)
	}
	return wire.Put, flags, s.transfers.Offer(&a.outgoing, a, memory, wire.MaxKeys).Append(body), true
}

func extentOf(p bulk.Piece) wire.Extent { return wire.Extent{Offset: p.Remote, Length: len(p.Buf)} }

func (in *Initiator) sendExtents(pieces []bulk.Piece) {
	for len(pieces) > 0 {
		n, body := min(len(pieces), provider.MinBody/wire.ExtentSize), in.s.host.Scratch()
		for _, piece := range pieces[:n] {
			body = extentOf(piece).Append(body)
		}
		in.s.stream.Send(wire.Header{Kind: wire.Extents}, body)
		pieces = pieces[n:]
	}
}

func (in *Initiator) onResult(h *wire.Header, body []byte) error {
	r, ok := in.requests.Get(h.A)
	if !ok {
		return nil
	}
	a := r.access
	if a != nil && a.needs != RemoteWrite && status(h.Flags) == granted && (len(body) != a.memory.Size || a.incoming.Copying()) {
		return errs.Violation("it answered an access with the wrong length")
	}
	in.requests.Remove(h.A)
	in.segments -= r.segments
	if r.fence {
		in.fences--
	}
	if in.err != nil || in.waiting.front != nil || in.notifying.front != nil {
		in.s.task.FlushSoon()
	}
	if a == nil {
		return nil
	}
	a.id = 0
	err := status(h.Flags).err(a.needs, h.B)
	switch {
	case err != nil && a.incoming.ID() != 0:
		a.Cancel(err) // a job may be filling its buffers
		return nil
	case err != nil:
	case a.needs != RemoteWrite && !a.memory.Scatter(0, body):
		err = errs.ErrLocalFault
	case a.needs == RemoteRead, a.needs == RemoteWrite && a.memory.Size > MaxInline && !a.notice.set:
		in.borrow(a.leaseKey())
	}
	a.finish(h.B, err)
	return nil
}

// Refuse fails, with this cause, each read that needs a new request from now on.
func (in *Initiator) Refuse(cause error) { in.err = cause }

// Abandon fails every access that needs the target's engine.
func (in *Initiator) Abandon(cause error) {
	for x := range in.s.transfers.Incoming() {
		if a, ours := x.Target.(*Access); ours && a.needs == RemoteWrite && a.cancelled == nil {
			a.Cancel(cause)
		}
	}
	for r := range in.requests.All() {
		if r.access != nil {
			r.access.Cancel(cause)
		}
	}
	for _, q := range []*accessQueue{&in.waiting, &in.notifying} {
		for q.front != nil {
			q.front.Cancel(cause)
		}
	}
}

// Request returns whoever waits for the access.
func (a *Access) Request() Request { return a.request }

// VisitWaiting visits the accesses that have no transfer under way, and says what each waits for.
func (in *Initiator) VisitWaiting(visit func(a *Access, waitsFor string)) {
	for r := range in.requests.All() {
		if a := r.access; a != nil && a.incoming.ID() == 0 && !a.outgoing.Wanted() {
			visit(a, "the peer to answer")
		}
	}
	for a := in.waiting.front; a != nil; a = a.next {
		visit(a, "earlier accesses to be answered")
	}
	for a := in.notifying.front; a != nil; a = a.next {
		visit(a, "earlier accesses to be answered, or credit for its notice")
	}
}
