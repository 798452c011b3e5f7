// Package bufpool recycles the buffers that hold copies of frames. Unlike a
// sync.Pool it needs no allocation to hold a slice, and survives collections.
package bufpool

import "math/bits"

const (
	minShift = 5

	// MaxSize is the longest buffer that a Pool makes.
	MaxSize = 64 << 10

	// maxIdle bounds the memory that a Pool keeps after a burst.
	maxIdle = 8 << 20
)

// A Pool is for one goroutine at a time. The zero value is empty.
type Pool struct {
	free [17][][]byte // by the logarithm of their capacity
	idle int
}

func shift(n int) int { return bits.Len(uint(n-1) | (1<<minShift - 1)) }

// Footprint is the memory that a copy of n bytes takes.
func Footprint(n int) int {
	if n <= 1<<minShift {
		return min(n, 1) << minShift
	}
	return 1 << bits.Len(uint(n-1))
}

// Clone copies b, which is at most MaxSize long.
func (p *Pool) Clone(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return append(p.Get(len(b)), b...)
}

// Get returns an empty buffer with room for n bytes, from 1 to MaxSize.
func (p *Pool) Get(n int) []byte {
	free := &p.free[shift(n)]
	last := len(*free) - 1
	if last < 0 {
		return make([]byte, 0, Footprint(n))
	}
	buf := (*free)[last]
	(*free)[last], *free = nil, (*free)[:last]
	p.idle -= cap(buf)
	return buf
}

// Put takes back what Clone or Get returned.
func (p *Pool) Put(b []byte) {
	if b != nil && p.idle < maxIdle {
		free := &p.free[shift(cap(b))]
		*free = append(*free, b[:0])
		p.idle += cap(b)
	}
}
