package engine

import (
	"sort"

	"github.com/weft-fabric/weft/internal/memory"
)

// A layout is the memory that a transfer sends or fills, seen as one run of bytes.
// A message has one piece; a one-sided access has one for each segment.
type layout struct {
	pieces []piece
	size   int
}

type piece struct {
	buf    []byte
	start  int // in the run
	remote int // in the other side's memory
}

func (l *layout) add(buf []byte, remote int) {
	l.pieces = append(l.pieces, piece{buf, l.size, remote})
	l.size += len(buf)
}

func (l *layout) reset() {
	const maxKept = 4096 // pieces, so that one huge batch does not cost memory for ever
	clear(l.pieces)
	if l.pieces, l.size = l.pieces[:0], 0; cap(l.pieces) > 2*maxKept {
		l.pieces = nil
	}
}

// at returns the rest of the piece that holds a position below size, and where
// that is in the other side's memory.
func (l *layout) at(position int) (buf []byte, remote int) {
	p := &l.pieces[sort.Search(len(l.pieces), func(i int) bool { return l.pieces[i].start+len(l.pieces[i].buf) > position })]
	return p.buf[position-p.start:], p.remote + position - p.start
}

// gather fills dst from a position, and reports false if the memory faults.
func (l *layout) gather(dst []byte, position int) bool {
	for n := 0; n < len(dst); {
		src, _ := l.at(position + n)
		if !memory.Copy(dst[n:], src) {
			return false
		}
		n += len(src)
	}
	return true
}

// scatter places src at a position, and reports false if the memory faults.
func (l *layout) scatter(position int, src []byte) bool {
	for n := 0; n < len(src); {
		dst, _ := l.at(position + n)
		if !memory.Copy(dst, src[n:]) {
			return false
		}
		n += len(dst)
	}
	return true
}
