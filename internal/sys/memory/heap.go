// Package memory lets Weft use a program's buffers without trusting them. A mapped
// file can shrink or be read-only, and touching it then would kill the process.
//
// A guard costs about 10 ns, which is a fifth of a small message. Go's heap cannot
// fault, so buffers in it go unguarded.
package memory

import (
	"sync/atomic"
	"unsafe"
)

// This file only compares addresses, and never turns one back into a pointer. It relies
// on Go reserving its heap in whole, aligned arenas, and never unmapping one. Anonymous
// memory that a program maps right at the end of the heap, in whole arenas, passes for heap.

const (
	arenaSize = 64 << 20

	// StackGuard is the size of the holes that the plug-ins make in the heap, below some goroutines' stacks.
	StackGuard = 64 << 10

	// A buffer that is not in the known heap, but is this near, suggests that it has grown.
	nearHeap = 1 << 40
)

var (
	anchor    []byte // being global, it makes its bytes escape to the heap
	heapStart uintptr
	heapSize  atomic.Uintptr
	misses    atomic.Uint64 // near buffers, since the heap was last seen to grow
)

func init() {
	anchor = make([]byte, 1)
	heapStart = Address(anchor) &^ (arenaSize - 1)
	heapSize.Store(arenaSize)
}

// Address is where b starts, for comparing it with other slices of memory that cannot move.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// InHeap reports whether b is known to need no guard.
func InHeap(b []byte) bool { return Address(b)-heapStart < heapSize.Load() || len(b) == 0 }

// Safe is InHeap, but notices that the heap has grown. Asking the kernel is slow, so it
// does that at the 8th miss, the 16th, the 32nd and so on.
func Safe(b []byte) bool {
	if InHeap(b) {
		return true
	}
	if Address(b)-heapStart >= nearHeap {
		return false
	}
	n := misses.Add(1)
	if n >= 8 && n&(n-1) == 0 {
		measureHeap()
	}
	return InHeap(b)
}

// measureHeap follows the private, writable memory with no file that runs on from the
// anchor. Part of an arena counts only if the rest is reserved, as Go's is.
func measureHeap() {
	end, reserved := uint64(Address(anchor)), false
	for m := range mappings {
		if m.end <= end {
			continue
		}
		if m.start == end && m.anonymous && !m.Read && m.end-m.start == StackGuard {
			end = m.end
			continue
		}
		if m.start > end || !m.anonymous || !m.Write {
			reserved = m.start == end && m.anonymous && !m.Read
			break
		}
		end = m.end
	}
	if !reserved {
		end &^= arenaSize - 1
	}
	if size := uintptr(end) - heapStart; size > heapSize.Load() {
		heapSize.Store(size)
		misses.Store(0)
	}
}
