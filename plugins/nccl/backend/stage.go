// The unsafe code here only views aligned bytes as the words that they hold.

package backend

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A stage takes a message whose buffer the GPU polls, as it does under NCCL's LL and LL128 protocols. It
// believes a word, or a line of 16, as soon as it sees the flag at its end. Rails would break that, since
// they cut a message at any byte and bring the pieces in any order.
type stage struct{ own, polled []byte }

const wordSize, lineWords = 8, 16

var stages = sync.Pool{New: func() any { return new(stage) }}

func newStage(polled []byte) *stage {
	s := stages.Get().(*stage)
	s.own, s.polled = slices.Grow(s.own[:0], len(polled))[:len(polled)], polled
	return s
}

// deliver frees the stage, after copying its message in whole words, with the last of each line after the rest.
func (s *stage) deliver(size int) {
	from, to := wordsOf(s.own[:size]), wordsOf(s.polled[:size])
	count := min(len(from), len(to))
	for i, word := range from[:count] {
		if i%lineWords == lineWords-1 {
			atomic.StoreUint64(&to[i], word)
		} else {
			to[i] = word
		}
	}
	copy(s.polled[count*wordSize:], s.own[count*wordSize:size])
	s.polled = nil
	stages.Put(s)
}

// wordsOf gives none if b is not aligned, which a buffer with flags always is.
func wordsOf(b []byte) []uint64 {
	start := unsafe.Pointer(unsafe.SliceData(b))
	if len(b) < wordSize || uintptr(start)%wordSize != 0 {
		return nil
	}
	return unsafe.Slice((*uint64)(start), len(b)/wordSize)
}
