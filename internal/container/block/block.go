// Package block recycles buffers that pass between goroutines, and may be large.
package block

import (
	"math/bits"
	"sync"
)

const (
	minShift, maxShift = 14, 22

	// MaxSize is the longest that a Block can be.
	MaxSize = 1 << maxShift
)

// A Block is a buffer whose capacity is a power of two, and at least 16 KiB.
type Block struct{ Bytes []byte }

var pools [maxShift + 1]sync.Pool

func shift(n int) int { return bits.Len(uint(max(n, 1<<minShift) - 1)) }

// Footprint is the memory that a Block of n bytes takes.
func Footprint(n int) int { return 1 << shift(n) }

// Get returns a Block of n bytes, which hold anything.
func Get(n int) *Block {
	b, ok := pools[shift(n)].Get().(*Block)
	if !ok {
		b = &Block{make([]byte, Footprint(n))}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// Free gives up a Block, which may be nil.
func (b *Block) Free() {
	if b != nil {
		pools[shift(cap(b.Bytes))].Put(b)
	}
}
