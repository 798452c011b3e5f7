package bulk

import (
	"sort"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A Layout is the memory that a transfer sends or fills, seen as one run of bytes.
// A message has one piece; a one-sided access has one for each segment.
type Layout struct {
	Pieces []Piece
	Size   int

	present int // see Present
}

// A Piece is one buffer of a Layout.
type Piece struct {
	Buf    []byte
	Remote int // where it is in the other side's memory
	start  int // in the run
}

// Add appends a piece.
func (l *Layout) Add(buf []byte, remote int) {
	l.Pieces = append(l.Pieces, Piece{buf, remote, l.Size})
	if l.present == l.Size && memory.Safe(buf) {
		l.present += len(buf)
	}
	l.Size += len(buf)
}

// Reset forgets the buffers.
func (l *Layout) Reset() {
	const maxKept = 8192 // pieces, so that one huge batch does not cost memory for ever
	clear(l.Pieces)
	l.Pieces, l.Size, l.present = l.Pieces[:0], 0, 0
	if cap(l.Pieces) > maxKept {
		l.Pieces = nil
	}
}

// at returns the rest of the piece that holds a position below Size, and where
// that is in the other side's memory.
func (l *Layout) at(position int) (buf []byte, remote int) {
	p := &l.Pieces[sort.Search(len(l.Pieces), func(i int) bool { return l.Pieces[i].start+len(l.Pieces[i].Buf) > position })]
	return p.Buf[position-p.start:], p.Remote + position - p.start
}

// appendParts appends the buffers that hold size bytes from a position, up to the list's capacity, and
// returns how many bytes those are.
func (l *Layout) appendParts(parts [][]byte, position, size int) (_ [][]byte, n int) {
	for n < size && len(parts) < cap(parts) {
		buf, _ := l.at(position + n)
		buf = buf[:min(len(buf), size-n)]
		parts, n = append(parts, buf), n+len(buf)
	}
	return parts, n
}

// Gather fills dst from a position, and reports false if the memory faults.
func (l *Layout) Gather(dst []byte, position int) bool {
	for n := 0; n < len(dst); {
		src, _ := l.at(position + n)
		if !memory.Copy(dst[n:], src) {
			return false
		}
		n += len(src)
	}
	return true
}

// Scatter places src at a position, and reports false if the memory faults.
func (l *Layout) Scatter(position int, src []byte) bool {
	for n := 0; n < len(src); {
		dst, _ := l.at(position + n)
		if !memory.Copy(dst, src[n:]) {
			return false
		}
		n += len(dst)
	}
	return true
}
