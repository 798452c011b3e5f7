// Package memory lets Weft use a program's buffers without trusting them. A mapped
// file can shrink or be read-only, and touching it then would kill the process.
//
// A guard costs about 10 ns, which is a fifth of a small message. Go's heap cannot
// fault, so buffers in it go unguarded.
package memory

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"unsafe"
)

// This file only compares addresses, and never turns one back into a pointer. It
// relies on Go's heap being one run of arenas that grows upwards and is never unmapped.

const (
	arenaSize = 64 << 20

	// A buffer that is not in the known heap, but is this near, suggests that it has grown.
	nearHeap = 1 << 40

	// Measuring takes microseconds, so only one such buffer in this many causes it.
	measureEvery = 64
)

var heapClasses = struct {
	sync.Mutex
	samples []metrics.Sample
}{samples: []metrics.Sample{
	{Name: "/memory/classes/heap/objects:bytes"},
	{Name: "/memory/classes/heap/unused:bytes"},
	{Name: "/memory/classes/heap/free:bytes"},
	{Name: "/memory/classes/heap/released:bytes"},
	{Name: "/memory/classes/heap/stacks:bytes"},
}}

var (
	anchor    []byte // being global, it makes its bytes escape to the heap
	heapStart uintptr
	heapSize  atomic.Uintptr
	misses    atomic.Uint32
)

func init() {
	anchor = make([]byte, 1)
	heapStart = Address(anchor) &^ (arenaSize - 1)
	measureHeap()
}

// Address returns where b starts.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// InHeap reports whether b is known to need no guard.
func InHeap(b []byte) bool { return Address(b)-heapStart < heapSize.Load() || len(b) == 0 }

// Safe is InHeap, but notices that the heap has grown.
func Safe(b []byte) bool {
	if InHeap(b) {
		return true
	}
	if Address(b)-heapStart < nearHeap && misses.Add(1)%measureEvery == 1 {
		measureHeap()
	}
	return InHeap(b)
}

func measureHeap() {
	heapClasses.Lock()
	defer heapClasses.Unlock()
	metrics.Read(heapClasses.samples)
	size := uintptr(arenaSize) // the heap starts anywhere in its first arena
	for _, class := range heapClasses.samples {
		size += uintptr(class.Value.Uint64())
	}
	heapSize.Store(size)
}
