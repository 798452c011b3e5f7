package rma

import (
	"maps"
	"math"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// MaxUnacknowledged bounds the bytes of results that a peer has not acknowledged. An
// honest one, with its messages too, stays far below it.
const MaxUnacknowledged = 64 << 20

var errBadRequest = errs.Violation("it sent a malformed one-sided request, or too many")

// A Target serves a peer's accesses to our regions.
type Target struct {
	s *Session

	extents  []wire.Extent       // for its next Get or Put
	serving  map[uint64]*served  // those that need a transfer, by the initiator's id
	segments int                 // in those
	paging   int                 // inline accesses that wait for their pages
	atomics  fifo.Queue[*pageIn] // among those, with the ones behind them, since atomics keep their order
	lent     map[*failover.Conn]map[leaseKey]provider.Key

	closing       bool
	warnedOfFault bool

	// LastResult follows the last frame that completes one of the peer's accesses.
	LastResult failover.Seq
}

func (t *Target) onExtents(body []byte) error {
	r := wire.NewReader(body)
	for range len(body) / wire.ExtentSize {
		t.extents = append(t.extents, r.Extent())
	}
	if !r.Done() || t.segments+len(t.extents) > MaxServed {
		return errs.Violation("it sent a malformed or oversized batch")
	}
	return nil
}

func (t *Target) onRequest(h *wire.Header, body []byte) error {
	r := wire.NewReader(body)
	key := readKey(h, &r)
	notice, err := t.readNotice(h, &r)
	switch {
	case err != nil:
	case t.closing: // our Closing fails it
	case t.s.stream.KeptBytes() > MaxUnacknowledged:
		err = errBadRequest
	case h.Kind == wire.Load:
		err = t.load(h.A, key, &r)
	case h.Kind == wire.Store:
		err = t.store(h.A, key, notice, &r)
	case h.Kind == wire.Atomic:
		err = t.atomic(h, key, &r)
	case h.Kind == wire.Vector:
		err = t.vector(h, key, &r)
	case h.Kind == wire.Get:
		err = t.get(h.A, key, &r)
	default:
		err = t.put(h.A, key, notice, &r)
	}
	t.extents = t.extents[:0]
	return err
}

func (t *Target) answer(id uint64, result status, value uint64, body []byte) {
	s := t.s
	if result == faulted && !t.warnedOfFault {
		t.warnedOfFault = true
		s.host.Log.Warn("a region's memory faulted, so this peer's access failed; "+errs.FaultAdvice, "peer", s.paths.Name)
	}
	if !t.closing {
		s.stream.Send(wire.Header{Kind: wire.Result, Flags: uint8(result), A: id, B: value}, body)
		t.LastResult = s.stream.Next()
	}
}

// admit returns the region, or else refuses the request and returns nil.
func (t *Target) admit(id uint64, key Key, right Rights, extents ...wire.Extent) *Region {
	region, result := t.s.domain.admit(key, right, extents...)
	switch result {
	case granted:
		return region
	case outOfRange:
		t.answer(id, result, uint64(len(region.buf)), nil)
	default:
		t.answer(id, result, 0, nil)
	}
	return nil
}

func (t *Target) load(id uint64, key Key, r *wire.Reader) error {
	x := r.Extent()
	if !r.Done() || x.Length > MaxInline {
		return errBadRequest
	}
	return t.access(&inlineAccess{id: id, needs: RemoteRead, extent: x}, key)
}

func (t *Target) store(id uint64, key Key, notice optionalNotice, r *wire.Reader) error {
	offset, data := r.Length(), r.Rest()
	if !r.Done() {
		return errBadRequest
	}
	return t.access(&inlineAccess{id: id, needs: RemoteWrite, extent: wire.Extent{Offset: offset, Length: len(data)}, data: data, notice: notice}, key)
}

func (t *Target) atomic(h *wire.Header, key Key, r *wire.Reader) error {
	op, x := AtomicOp(h.Flags), wire.Extent{Offset: r.Length(), Length: 8}
	operand, expected := r.Uint64(), r.Uint64()
	if !r.Done() || op > CompareAndSwap {
		return errBadRequest
	}
	return t.access(&inlineAccess{id: h.A, needs: RemoteAtomic, extent: x, atomic: Atomic{Op: op, Operand: operand, Expected: expected}}, key)
}

func (t *Target) get(id uint64, key Key, r *wire.Reader) error {
	theirs := r.Uint64()
	if !r.Done() || theirs == 0 || !t.hasRoomFor(id) {
		return errBadRequest
	}
	v := t.serve(id, key, RemoteRead, optionalNotice{})
	if v == nil {
		return nil
	}
	return t.s.transfers.Push(&v.outgoing, v, &v.memory, theirs)
}

func (t *Target) put(id uint64, key Key, notice optionalNotice, r *wire.Reader) error {
	var keys [wire.MaxKeys]wire.ConnKey
	offer := r.Offer(keys[:0])
	if !r.Done() || !t.hasRoomFor(id) {
		return errBadRequest
	}
	if v := t.serve(id, key, RemoteWrite, notice); v != nil {
		v.incoming.Theirs, v.incoming.Keys = offer.Transfer, append(v.incoming.Keys, offer.Keys...)
		t.s.transfers.Start(&v.incoming, v, &v.memory)
	}
	return nil
}

func (t *Target) hasRoomFor(id uint64) bool {
	return t.serving[id] == nil && len(t.serving) < MaxRequests
}

// serve returns the record of an access to the extents, or nil if it has answered at once.
func (t *Target) serve(id uint64, key Key, right Rights, notice optionalNotice) *served {
	region := t.admit(id, key, right, t.extents...)
	if region == nil {
		return nil
	}
	t.s.countServed(right)
	v := t.s.domain.served.Get()
	v.target, v.id, v.region, v.cancelled, v.notice = t, id, region, false, notice
	for _, x := range t.extents {
		if x.Length <= math.MaxInt-v.memory.Size {
			v.memory.Add(region.part(x), v.memory.Size)
		}
	}
	if t.serving == nil {
		t.serving = make(map[uint64]*served)
	}
	t.serving[id] = v
	t.segments += len(v.memory.Pieces)
	region.users++
	if v.memory.Size == 0 {
		v.end(granted)
		return nil
	}
	return v
}

func (t *Target) onDone(h *wire.Header) {
	if v := t.serving[h.A]; v != nil {
		v.cancel()
	}
}

// Close ends the peer's accesses, and serves no more.
func (t *Target) Close() {
	t.closing = true
	t.cancelServing(nil)
}

// StopServing ends the peer's leases on a region, and its accesses to it.
func (t *Target) StopServing(region *Region) {
	t.endLeases(region)
	if region.InUse() {
		t.cancelServing(region)
	}
}

// cancelServing ends the accesses to the region or, for nil, to all. Their order is
// fixed so that a simulation can be replayed.
func (t *Target) cancelServing(region *Region) {
	if len(t.serving) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(t.serving)) {
		if v := t.serving[id]; region == nil || v.region == region {
			v.cancel()
		}
	}
}

// A served is a peer's read or write that needs a transfer.
type served struct {
	target           *Target
	id               uint64
	region           *Region
	memory           bulk.Layout
	cancelled, ended bool
	result           status
	notice           optionalNotice

	incoming bulk.Incoming // for a write
	outgoing bulk.Outgoing // for a read
}

// cancel denies the rest of the access. An initiator that has finished with it, or
// cancelled it, ignores that result.
func (v *served) cancel() {
	v.cancelled = true
	if v.incoming.ID() != 0 {
		v.target.s.transfers.Interrupt(&v.incoming)
	} else if !v.ended {
		v.end(wrongKey)
	}
}

func (v *served) Faulted() { v.end(faulted) }
func (v *served) Filled()  { v.end(granted) }

func (v *served) Stopped() {
	switch {
	case v.incoming.Faulted():
		v.end(faulted)
	case v.cancelled:
		v.end(wrongKey)
	default:
		v.target.s.transfers.Want(&v.incoming)
	}
}

// end answers once no job reads the region for it. Until then it counts against the peer's limits.
func (v *served) end(result status) {
	transfers := v.target.s.transfers
	v.result, v.ended = result, true
	if v.incoming.ID() != 0 {
		transfers.End(&v.incoming)
	} else if loan := transfers.Withdraw(&v.outgoing, true); loan != nil {
		loan.Notify(v)
		return
	}
	v.LoanEnded()
}

// LoanEnded implements [bulk.Borrower].
func (v *served) LoanEnded() {
	t, region := v.target, v.region
	t.deliver(v.notice, v.result)
	t.answer(v.id, v.result, 0, nil)
	delete(t.serving, v.id)
	t.segments -= len(v.memory.Pieces)
	v.memory.Reset()
	v.target, v.region, v.ended = nil, nil, false
	t.s.domain.served.Put(v)
	region.release()
}
