package shm

import (
	"fmt"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/cpu"
)

// A record in a ring starts on a line: a word, the head, and the body if it is
// short. The word is written last. It holds the body's length and a mark that
// alternates with each lap, so the reader never has to clear what it has read.
const (
	prefixSize = 4 + provider.HeadSize
	maxShort   = lineSize - prefixSize // the longest body that shares the first line
	markShift  = 30

	maxPrefetch = 4 << 10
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
	ring  *ring
	arena []byte

	// How much has been written or read, since the start.
	lines, arenaBytes uint64
}

func (s *segment) channel(i int) channel {
	return channel{control: &s.controls[i], ring: &s.rings[i], arena: s.arenas[i][:]}
}

func (c *channel) headAt(line uint64) *provider.Head {
	return (*provider.Head)(c.ring[line%ringLines*lineSize+4:])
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

	fence atomic.Uint32 // orders what was published before a look at the reader's flags

	// The lines that do not start with the last lap's word, and so might look ready.
	stale [ringLines]bool
}

// fits reports whether there was room for a body when the writer last looked. One
// line stays free, so that put can always clear the word after its record.
func (w *ringWriter) fits(lines, arena uint64) bool {
	return w.lines+lines-w.linesFreed < ringLines && w.arenaBytes+arena-w.arenaFreed <= arenaSize
}

// hasRoom looks again.
func (w *ringWriter) hasRoom(size int) bool {
	w.linesFreed, w.arenaFreed = w.linesRead.Load(), w.arenaRead.Load()
	return w.fits(extent(size))
}

// check reports an impossible position from the reader, after hasRoom has failed.
func (w *ringWriter) check() error {
	if w.lines-w.linesFreed > ringLines || w.arenaBytes-w.arenaFreed > arenaSize {
		return fmt.Errorf("%w: the shared ring's read position is out of range", provider.ErrCorrupt)
	}
	return nil
}

// room is the longest body, up to a short one that is wanted, for which there is room.
func (w *ringWriter) room(want int) int {
	want = min(want, maxInline)
	if !w.fits(extent(want)) && !w.hasRoom(want) {
		return 0
	}
	return want
}

// put writes a record, for which there must be room.
func (w *ringWriter) put(head *provider.Head, body []byte) {
	lines, arena := extent(len(body))
	at, dst := w.lines, w.body(len(body))
	w.lines, w.arenaBytes = at+lines, w.arenaBytes+arena
	w.stale[at%ringLines] = false
	for i := at + 1; i < at+lines; i++ {
		w.stale[i%ringLines] = true
	}
	if w.stale[w.lines%ringLines] {
		cpu.Publish(wordAt(w.ring, w.lines), 0)
	}
	// The reader is watching the first line, so it is written last and all at once.
	if arena == 0 && lines > 1 {
		copy(dst[maxShort:], body[maxShort:])
		*(*[maxShort]byte)(dst) = [maxShort]byte(body)
	} else {
		copy(dst, body)
	}
	copyHead(w.headAt(at), head)
	cpu.Publish(wordAt(w.ring, at), markFor(at)<<markShift|uint32(len(body)))

	// The next record is likely of the same size. Its first line would only be taken back.
	switch {
	case !w.fits(lines, arena):
	case arena > 0:
		cpu.PrefetchToWrite(&w.arena[w.arenaBytes%arenaSize], min(len(body), maxPrefetch))
	case lines > 2:
		cpu.PrefetchToWrite(&w.ring[(w.lines%ringLines+1)*lineSize], len(body))
	}
}

// copyHead loads the pieces in which the engine has just stored the head. Wider
// loads would have to wait for those stores to reach the cache.
func copyHead(dst, src *provider.Head) {
	*(*[8]byte)(dst[0:]) = [8]byte(src[0:])
	*(*[4]byte)(dst[8:]) = [4]byte(src[8:])
	*(*[8]byte)(dst[12:]) = [8]byte(src[12:])
	*(*[8]byte)(dst[20:]) = [8]byte(src[20:])
}

type ringReader struct {
	channel
	linesFreed, arenaFreed uint64
	spill                  uint64
}

// next returns the length of the next record's body, and whether there is a record.
func (r *ringReader) next() (size int, ready bool) {
	word := wordAt(r.ring, r.lines).Load() ^ markFor(r.lines)<<markShift
	return int(word), word <= maxBody
}

// idle reports whether what next returned, not being ready, is what a sound ring
// would hold: a word that was cleared, or the last lap's.
func (r *ringReader) idle(size int) bool {
	word := uint32(size) ^ markFor(r.lines)<<markShift
	return word == 0 || word^markFor(r.lines+ringLines)<<markShift <= maxBody
}

var errCorruptRing = fmt.Errorf("%w: the shared ring holds something that no sender would write", provider.ErrCorrupt)

// skip moves past the record.
func (r *ringReader) skip(size int) {
	lines, arena := extent(size)
	r.lines += lines
	r.arenaBytes += arena
}

func (r *ringReader) owesRoom() bool {
	return r.lines-r.linesFreed >= ringLines/4 || r.arenaBytes-r.arenaFreed >= arenaSize/4
}

// free gives room back, a quarter at a time to keep that cache line quiet.
func (r *ringReader) free() {
	r.linesFreed, r.arenaFreed = r.lines, r.arenaBytes
	r.linesRead.Store(r.lines)
	r.arenaRead.Store(r.arenaBytes)
}
