package fabric

import (
	"context"

	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// FetchAdd adds delta to a word of the peer's region, and returns its old value.
// The word is in the peer's byte order and must be 8-byte aligned in its memory.
// It applies exactly once, whichever paths fail; after an error other than
// [ErrAccess] or [ErrMisaligned], it may or may not have.
func (p *Peer) FetchAdd(ctx context.Context, key Key, offset int64, delta uint64) (uint64, error) {
	return p.inner().Atomic(ctx, key.inner, rma.Atomic{Op: rma.FetchAdd, Offset: offset, Operand: delta})
}

// Swap is like FetchAdd, but replaces the word with value.
func (p *Peer) Swap(ctx context.Context, key Key, offset int64, value uint64) (uint64, error) {
	return p.inner().Atomic(ctx, key.inner, rma.Atomic{Op: rma.Swap, Offset: offset, Operand: value})
}

// CompareAndSwap is like Swap, but only if the word equals expected. It has
// swapped if that is the value returned.
func (p *Peer) CompareAndSwap(ctx context.Context, key Key, offset int64, expected, value uint64) (uint64, error) {
	return p.inner().Atomic(ctx, key.inner, rma.Atomic{Op: rma.CompareAndSwap, Offset: offset, Operand: value, Expected: expected})
}

// PostFetchAdd starts a FetchAdd. The word's old value comes in [Status.Data].
func (p *Peer) PostFetchAdd(key Key, offset int64, delta uint64) Request {
	return Request{p.inner().PostAtomic(key.inner, rma.Atomic{Op: rma.FetchAdd, Offset: offset, Operand: delta})}
}

// PostSwap is to Swap as PostFetchAdd is to FetchAdd.
func (p *Peer) PostSwap(key Key, offset int64, value uint64) Request {
	return Request{p.inner().PostAtomic(key.inner, rma.Atomic{Op: rma.Swap, Offset: offset, Operand: value})}
}

// PostCompareAndSwap is to CompareAndSwap as PostFetchAdd is to FetchAdd.
func (p *Peer) PostCompareAndSwap(key Key, offset int64, expected, value uint64) Request {
	return Request{p.inner().PostAtomic(key.inner, rma.Atomic{Op: rma.CompareAndSwap, Offset: offset, Operand: value, Expected: expected})}
}

// An AtomicOp combines a number in a region with an operand.
type AtomicOp uint8

// The operations. The bitwise ones need integers, and the logical ones give 0 or 1.
const (
	AtomicSum        = AtomicOp(rma.Sum)
	AtomicProduct    = AtomicOp(rma.Product)
	AtomicMin        = AtomicOp(rma.Min)
	AtomicMax        = AtomicOp(rma.Max)
	AtomicAnd        = AtomicOp(rma.And)
	AtomicOr         = AtomicOp(rma.Or)
	AtomicXor        = AtomicOp(rma.Xor)
	AtomicLogicalAnd = AtomicOp(rma.LogicalAnd)
	AtomicLogicalOr  = AtomicOp(rma.LogicalOr)
	AtomicLogicalXor = AtomicOp(rma.LogicalXor)
	// AtomicRead changes nothing, and takes no operands.
	AtomicRead  = AtomicOp(rma.Read)
	AtomicWrite = AtomicOp(rma.Write)
	// AtomicCompareAndSwap writes the operand where the number has the expected bits.
	AtomicCompareAndSwap = AtomicOp(rma.Compare)
)

// MaxAtomic is the most bytes of a region that one [PostAtomic] may concern.
const MaxAtomic = rma.MaxVector

// An Atomic is one operation on a run of numbers in a region, which start at Offset and are aligned.
type Atomic[T memory.Number] struct {
	Op       AtomicOp
	Offset   int64
	Operands []T // one for each number
	Expected []T // the same, for AtomicCompareAndSwap
	Old      []T // if not empty, it gets what each number was
}

// PostAtomic starts an operation on integers of any size, or floats. Each number changes atomically,
// though not all at once, and otherwise it is like [Peer.FetchAdd]. The request owns the slices until it ends.
func PostAtomic[T memory.Number](p *Peer, key Key, a Atomic[T]) Request {
	element, one := rma.Element(memory.SizeOf[T]()), T(1)
	if one/2 != 0 {
		element |= rma.Float
	} else if -one < 0 {
		element |= rma.Signed
	}
	return Request{p.inner().PostVector(key.inner, rma.Vector{
		Op: rma.VectorOp(a.Op), Element: element, Offset: a.Offset,
		Operands: memory.Bytes(a.Operands), Expected: memory.Bytes(a.Expected), Old: memory.Bytes(a.Old),
	})}
}
