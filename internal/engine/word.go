package engine

import (
	"sync/atomic"
	"unsafe"
)

// wordAt views eight bytes as an atomic word, or returns nil if they are not
// aligned. The conversion to an array checks that they are all there, and every
// bit pattern is a valid word.
func wordAt(b []byte) *atomic.Uint64 {
	word := unsafe.Pointer((*[8]byte)(b))
	if uintptr(word)%8 != 0 {
		return nil
	}
	return (*atomic.Uint64)(word)
}

// An AtomicOp is what to do to a word. The numbers are on the wire.
type AtomicOp uint8

// The operations. Each gives the word's old value.
const (
	FetchAdd AtomicOp = iota
	Swap
	CompareAndSwap
)

func (op AtomicOp) apply(word *atomic.Uint64, operand, expected uint64) uint64 {
	switch op {
	case FetchAdd:
		return word.Add(operand) - operand
	case Swap:
		return word.Swap(operand)
	}
	for {
		if old := word.Load(); old != expected || word.CompareAndSwap(old, operand) {
			return old
		}
	}
}
