package shm

import (
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A record in a ring starts on a line: a word, the head, and the body if it is
// short. The word is written last. It holds the body's length and a mark that
// alternates with each lap, so the reader never has to clear what it has read.
const (
	prefixSize = 4 + provider.HeadSize
	markShift  = 30
	sizeMask   = 1<<markShift - 1
)

func markFor(line uint64) uint32 { return 1 + uint32(line/ringLines%2) }

// extent is how many lines of the ring and bytes of the arena a body takes.
func extent(size int) (lines, arena uint64) {
	if size > maxInline {
		return 1, uint64(size+lineSize-1) &^ (lineSize - 1)
	}
	return uint64(prefixSize+size+lineSize-1) / lineSize, 0
}

// A channel is one direction of a segment.
type channel struct {
	*control
	ring, arena []byte

	// How much has been written or read, since the start.
	lines, arenaBytes uint64
}

func (s *segment) channel(i int) channel {
	return channel{control: &s.controls[i], ring: s.rings[i][:], arena: s.arenas[i][:]}
}

func (c *channel) head() *provider.Head {
	return (*provider.Head)(c.ring[c.lines%ringLines*lineSize+4:])
}

func (c *channel) body(size int) []byte {
	if size > maxInline {
		return c.arena[c.arenaBytes%arenaSize:][:size]
	}
	return c.ring[c.lines%ringLines*lineSize+prefixSize:][:size]
}

type ringWriter struct {
	channel
	linesFreed, arenaFreed uint64 // as last seen

	// The lines that do not start with the last lap's word, and so might look ready.
	stale [ringLines]bool
}

// fits reports whether there is room for a body. One line stays free, so that
// put can always clear the word after its record.
func (w *ringWriter) fits(size int) bool {
	lines, arena := extent(size)
	if w.lines+lines-w.linesFreed < ringLines && w.arenaBytes+arena-w.arenaFreed <= arenaSize {
		return true
	}
	w.linesFreed, w.arenaFreed = w.linesRead.Load(), w.arenaRead.Load()
	return w.lines+lines-w.linesFreed < ringLines && w.arenaBytes+arena-w.arenaFreed <= arenaSize
}

// check reports an impossible position from the reader, after fits has failed.
func (w *ringWriter) check() error {
	if w.lines-w.linesFreed > ringLines || w.arenaBytes-w.arenaFreed > arenaSize {
		return fmt.Errorf("%w: the shared ring's read position is out of range", provider.ErrCorrupt)
	}
	return nil
}

// put writes a record that fits.
func (w *ringWriter) put(head *provider.Head, body []byte) {
	lines, arena := extent(len(body))
	w.stale[w.lines%ringLines] = false
	for i := w.lines + 1; i < w.lines+lines; i++ {
		w.stale[i%ringLines] = true
	}
	if next := w.lines + lines; w.stale[next%ringLines] {
		wordAt(w.ring, next).Store(0)
	}
	// The reader is watching this line, so it is written last and all at once.
	copy(w.body(len(body)), body)
	*w.head() = *head
	wordAt(w.ring, w.lines).Store(markFor(w.lines)<<markShift | uint32(len(body)))
	w.lines, w.arenaBytes = w.lines+lines, w.arenaBytes+arena
}

type ringReader struct {
	channel
	linesFreed, arenaFreed uint64
}

// peek returns the length of the next record's body, or -1 if there is none yet.
func (r *ringReader) peek() (int, error) {
	word := wordAt(r.ring, r.lines).Load()
	mark, size := word>>markShift, int(word&sizeMask)
	if size > maxBody || mark == 3 || mark == 0 && size != 0 {
		return -1, errCorruptRing
	}
	if mark != markFor(r.lines) {
		return -1, nil
	}
	return size, nil
}

var errCorruptRing = fmt.Errorf("%w: the shared ring holds something that no sender would write", provider.ErrCorrupt)

// skip moves past the record, and reports whether that gave the writer more room.
// Room is given back a quarter at a time, to keep that cache line quiet.
func (r *ringReader) skip(size int) bool {
	lines, arena := extent(size)
	r.lines, r.arenaBytes = r.lines+lines, r.arenaBytes+arena
	if r.lines-r.linesFreed < ringLines/4 && r.arenaBytes-r.arenaFreed < arenaSize/4 {
		return false
	}
	r.linesFreed, r.arenaFreed = r.lines, r.arenaBytes
	r.linesRead.Store(r.lines)
	r.arenaRead.Store(r.arenaBytes)
	return true
}
