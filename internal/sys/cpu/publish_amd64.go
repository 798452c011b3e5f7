//go:build !race

package cpu

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores a word after all earlier loads and stores. Later loads may overtake it.
//
// On amd64 any aligned store does that, and Go's compiler never moves a load or a
// store past a store. An atomic store would also wait for every earlier one to reach
// the cache. The race detector knows only the atomic kind, so it gets that.
func Publish(word *atomic.Uint32, value uint32) { *(*uint32)(unsafe.Pointer(word)) = value }

// Publish64 is Publish for a wider word.
func Publish64(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }
