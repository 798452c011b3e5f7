package rma

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

// An AtomicOp is what to do to a word. The numbers are on the wire.
type AtomicOp uint8

// The operations. Each gives the word's old value.
const (
	FetchAdd AtomicOp = iota
	Swap
	CompareAndSwap
)

// applyTo views eight bytes as an atomic word. The conversion to an array checks that
// they are all there, and every bit pattern is a valid word.
func (op AtomicOp) applyTo(b []byte, operand, expected uint64) (old uint64, result status) {
	word := unsafe.Pointer((*[8]byte)(b))
	switch {
	case uintptr(word)%8 != 0:
		return 0, misaligned
	case memory.InHeap(b):
		return op.apply((*atomic.Uint64)(word), operand, expected), granted
	case memory.Try(func() { old = op.apply((*atomic.Uint64)(word), operand, expected) }):
		return old, granted
	}
	return 0, faulted
}

func (op AtomicOp) apply(word *atomic.Uint64, operand, expected uint64) uint64 {
	switch op {
	case FetchAdd:
		return word.Add(operand) - operand
	case Swap:
		return word.Swap(operand)
	}
	for {
		old := word.Load()
		if old != expected || word.CompareAndSwap(old, operand) {
			return old
		}
	}
}
