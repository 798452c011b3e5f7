package shm

import (
	"sync/atomic"
	"unsafe"
)

// publish stores a word after all earlier stores. On amd64 any aligned store does
// that, and Go's compiler never reorders stores to memory. An atomic store would
// also wait for the line, and give a reader that is watching it the chance to take
// it back half written.
func publish(word *atomic.Uint32, value uint32) { *(*uint32)(unsafe.Pointer(word)) = value }
