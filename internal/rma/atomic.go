package rma

import (
	"encoding/binary"
	"sync"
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

// applyVector changes each element of b, and puts its old value in old. The request has been
// checked, so the lengths agree and are whole elements.
func (a *inlineAccess) applyVector(b, old []byte, rights Rights) status {
	size := a.element.size()
	load, swap := loadElement, swapElement
	if uintptr(unsafe.Pointer(unsafe.SliceData(b)))%uintptr(size) != 0 {
		if rights&RemoteUnaligned == 0 {
			return misaligned
		}
		unaligned.Lock()
		defer unaligned.Unlock()
		load, swap = loadUnaligned, storeUnaligned
	}
	sound := memory.Try(func() {
		for i := 0; i < len(b); i += size {
			operand, expected := littleEndian(a.data, i, size), littleEndian(a.data, len(b)+i, size)
			var was uint64
			for done := false; !done; {
				was = load(b[i : i+size])
				done = a.op == Read || swap(b[i:i+size], was, a.op.combine(a.element, was, operand, expected))
			}
			putLittleEndian(old[i:i+size], was)
		}
	})
	if !sound {
		return faulted
	}
	return granted
}

// littleEndian reads a number of this size, or zero if b ends before it.
func littleEndian(b []byte, at, size int) uint64 {
	var word [8]byte
	copy(word[:size], b[min(at, len(b)):])
	return binary.LittleEndian.Uint64(word[:])
}

func putLittleEndian(b []byte, n uint64) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], n)
	copy(b, word[:])
}

// unaligned stands in for the CPU's atomics. It is the process's, since several endpoints may have the same memory.
var unaligned sync.Mutex

func loadUnaligned(b []byte) uint64 { return littleEndian(b, 0, len(b)) }

func storeUnaligned(b []byte, _, value uint64) bool {
	putLittleEndian(b, value)
	return true
}

// loadElement and swapElement take aligned bytes.
func loadElement(b []byte) uint64 {
	if len(b) == 8 {
		return (*atomic.Uint64)(unsafe.Pointer(&b[0])).Load()
	}
	word, shift, mask := wordAround(b)
	return uint64(word.Load() & mask >> shift)
}

// swapElement may also fail because a neighbour has changed.
func swapElement(b []byte, old, value uint64) bool {
	if len(b) == 8 {
		return (*atomic.Uint64)(unsafe.Pointer(&b[0])).CompareAndSwap(old, value)
	}
	word, shift, mask := wordAround(b)
	neighbours := word.Load() &^ mask
	return word.CompareAndSwap(neighbours|uint32(old)<<shift, neighbours|uint32(value)<<shift&mask)
}

// wordAround returns the aligned four bytes that hold b, and its bits among them. Go has no shorter
// atomics, and a lock would not cover another endpoint that has the same memory. The word may
// reach past the region, but not past its page, and those bytes keep their values.
func wordAround(b []byte) (word *atomic.Uint32, shift uint, mask uint32) {
	first := unsafe.Pointer(&b[0])
	before := int(uintptr(first) % 4)
	shift = uint(8 * before)
	return (*atomic.Uint32)(unsafe.Add(first, -before)), shift, ^uint32(0) >> (32 - 8*len(b)) << shift
}
