//go:build !amd64

package shm

import "sync/atomic"

// publish stores a word after all earlier stores.
func publish(word *atomic.Uint32, value uint32) { word.Store(value) }
