//go:build !amd64 || race

package cpu

import "sync/atomic"

// Publish stores a word after all earlier loads and stores. Later loads may overtake it.
func Publish(word *atomic.Uint32, value uint32) { word.Store(value) }

// Publish64 is Publish for a wider word.
func Publish64(word *atomic.Uint64, value uint64) { word.Store(value) }
