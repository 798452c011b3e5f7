package shm

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A record in a ring starts on a line: a word, the head, and the body if it is
// short. The word is written last. It holds the body's length and a mark that
// alternates with each lap, so the reader never has to clear what it has read.
const (
	prefixSize = 4 + provider.HeadSize
	markShift  = 30
	batchShift = 24 // the first record of a batch says how many more lines came with it
	batchMask  = 1<<markShift - 1<<batchShift
	sizeMask   = 1<<batchShift - 1

	stageLines = 16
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

	// Each line written costs a trip to the reader's cache. So the short records
	// of a burst, after its first, gather here and make their trips together.
	burst  bool
	stage  [stageLines * lineSize]byte
	staged uint64 // lines, which end at channel.lines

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

// put writes a record, if there is room.
func (w *ringWriter) put(head *provider.Head, body []byte) bool {
	lines, arena := extent(len(body))
	if !w.fits(lines, arena) && !w.hasRoom(len(body)) {
		return false
	}
	gather, atEnd := w.burst && arena == 0 && lines <= stageLines/2, w.lines%ringLines < w.staged
	if w.staged > 0 && (!gather || atEnd || w.staged+lines > stageLines) {
		w.publishStage()
	}
	at, word := w.lines, markFor(w.lines)<<markShift|uint32(len(body))
	w.stale[at%ringLines] = false
	for i := at + 1; i < at+lines; i++ {
		w.stale[i%ringLines] = true
	}
	if gather {
		record := w.stage[w.staged*lineSize:]
		binary.NativeEndian.PutUint32(record, word)
		copyHead((*provider.Head)(record[4:]), head)
		copy(record[prefixSize:], body)
		w.lines, w.staged = at+lines, w.staged+lines
		return true
	}
	w.clearWord(at + lines)
	// The reader is watching this line, so it is written last and all at once.
	copy(w.body(len(body)), body)
	copyHead(w.head(), head)
	publish(wordAt(w.ring, at), word)
	w.lines, w.arenaBytes, w.burst = at+lines, w.arenaBytes+arena, true
	return true
}

func (w *ringWriter) clearWord(line uint64) {
	if w.stale[line%ringLines] {
		publish(wordAt(w.ring, line), 0)
	}
}

func (w *ringWriter) publishStage() {
	at := w.lines - w.staged
	lines, stage := w.ring[at%ringLines*lineSize:], w.stage[:w.staged*lineSize]
	w.clearWord(w.lines)
	copy(lines[lineSize:], stage[lineSize:])
	copy(lines[4:lineSize], stage[4:])
	publish(wordAt(w.ring, at), binary.NativeEndian.Uint32(stage)|uint32(w.staged-1)<<batchShift)
	w.staged = 0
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
	fetched                uint32 // keeps fetchThrough's loads from being optimised away
	linesFreed, arenaFreed uint64
}

// next returns the word of the next record, and whether it is one.
func (r *ringReader) next() (word uint32, ready bool) {
	word = wordAt(r.ring, r.lines).Load()
	return word, word&^batchMask^markFor(r.lines)<<markShift <= maxBody
}

// idle reports whether a word that is not ready is what a sound ring would hold.
func (r *ringReader) idle(word uint32) bool {
	return word == 0 || word&^batchMask^markFor(r.lines+ringLines)<<markShift <= maxBody
}

// fetchThrough starts all the lines of a batch on their way at once.
func (r *ringReader) fetchThrough(last uint64) {
	var sum uint32
	for line := r.lines + 1; line <= last; line++ {
		sum += wordAt(r.ring, line).Load()
	}
	r.fetched = sum
}

var errCorruptRing = fmt.Errorf("%w: the shared ring holds something that no sender would write", provider.ErrCorrupt)

// skip moves past the record, and reports whether it is time to free.
func (r *ringReader) skip(size int) bool {
	lines, arena := extent(size)
	r.lines += lines
	r.arenaBytes += arena
	return r.lines-r.linesFreed >= ringLines/4 || r.arenaBytes-r.arenaFreed >= arenaSize/4
}

// free gives room back, a quarter at a time to keep that cache line quiet.
func (r *ringReader) free() {
	r.linesFreed, r.arenaFreed = r.lines, r.arenaBytes
	r.linesRead.Store(r.lines)
	r.arenaRead.Store(r.arenaBytes)
}
