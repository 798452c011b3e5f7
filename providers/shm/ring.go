package shm

import (
	"fmt"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/cpu"
)

// A record in a ring starts on a line: a word, the head, and the body if it is
// short, or else the gap before it in the arena. The word is written last. It holds the record's form and a mark that
// alternates with each lap, so the reader never has to clear what it has read.
const (
	prefixSize = 4 + provider.HeadSize
	maxShort   = lineSize - prefixSize // the longest body that shares the first line
	markShift  = 30

	maxPrefetch = 4 << 10

	// The reader's processor fetches past the end of a body, and would take the lines that the writer
	// has ready for the next. A gap after a lone body takes a seventh off the latency at 4 KiB.
	loneGap = 2 << 10
)

// A form is the length of a body, plus inArena if it lies there.
type form uint32

const (
	inArena form = maxPromised + 1
	maxForm      = inArena + maxBody
)

func markFor(line uint64) uint32 { return 1 + uint32(line/ringLines%2) }

// extent is how many lines of the ring and bytes of the arena a record takes.
func (f form) extent() (lines, arena uint64) {
	if f >= inArena {
		return 1, uint64(f-inArena+lineSize-1) &^ (lineSize - 1)
	}
	return uint64(prefixSize+f+lineSize-1) / lineSize, 0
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

func (c *channel) inlineBody(f form) []byte {
	return c.ring[c.lines%ringLines*lineSize+prefixSize:][:f]
}

// nextBody returns the body of the next record, and moves past that.
func (c *channel) nextBody(f form, gap uint64) (body []byte) {
	lines, arena := f.extent()
	if f < inArena {
		body = c.inlineBody(f)
	} else {
		body = c.arena[(c.arenaBytes+gap)%arenaSize:][:f-inArena]
		c.arenaBytes += gap + arena
	}
	c.lines += lines
	return body
}

type ringWriter struct {
	channel
	linesFreed, arenaFreed uint64 // as last seen
	promised               int    // bytes of ring, to the next record
	gap                    uint64 // to leave before the next body in the arena
	grown                  bool
	unflushed              bool // it has put a record since the last Flush

	fence atomic.Uint32 // orders what was published before a look at the reader's flags

	// The lines that do not start with the last lap's word, and so might look ready.
	stale [ringLines]bool
}

// fits reports whether there was room for a body when the writer last looked. One
// line stays free, so that put can always clear the word after its record.
func (w *ringWriter) fits(lines, arena uint64) bool {
	return w.lines+lines-w.linesFreed < ringLines && (arena == 0 || w.arenaBytes+w.nextGap()+arena-w.arenaFreed <= arenaSize)
}

// nextGap passes over the rest of the arena, for a writer that has used its part.
func (w *ringWriter) nextGap() uint64 {
	if at := w.arenaBytes % arenaSize; at >= firstArena && !w.grown {
		return arenaSize - at
	}
	return w.gap
}

func (w *ringWriter) formFor(size int) form {
	if size <= max(grownInline, w.promised) || size <= maxInline && !w.grown {
		return form(size)
	}
	return inArena + form(size)
}

// hasRoom reads the reader's position only if the last one leaves no room.
func (w *ringWriter) hasRoom(size int) bool {
	lines, arena := w.formFor(size).extent()
	if !w.fits(lines, arena) {
		w.linesFreed, w.arenaFreed = w.linesRead.Load(), w.arenaRead.Load()
	}
	return w.fits(lines, arena)
}

// check reports an impossible position from the reader, after hasRoom has failed.
func (w *ringWriter) check() error {
	if w.lines-w.linesFreed >= ringLines || w.arenaBytes-w.arenaFreed > arenaSize {
		return fmt.Errorf("%w: the shared ring's read position is out of range", provider.ErrCorrupt)
	}
	return nil
}

// promise returns the longest body, up to want, that there is room for. Unless the
// writer has grown, that is in the ring itself.
func (w *ringWriter) promise(want int) int {
	w.promised = 0
	if want = min(want, maxBody); w.grown && w.hasRoom(grownInline) && w.hasRoom(want) {
		return want
	}
	w.promised = min(want, maxPromised)
	if !w.hasRoom(w.promised) {
		free := 0
		if w.check() == nil {
			free = int(ringLines-1-(w.lines-w.linesFreed))*lineSize - prefixSize
		}
		w.promised = max(0, min(free, w.promised))
	}
	return w.promised
}

// put writes a record, for which there must be room.
func (w *ringWriter) put(head *provider.Head, body []byte) {
	f := w.formFor(len(body))
	lines, arena := f.extent()
	at, gap := w.lines, w.nextGap()
	dst := w.nextBody(f, gap)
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
	if arena > 0 {
		cpu.Publish(gapAt(w.ring, at), uint32(gap))
	}
	copyHead(w.headAt(at), head)
	cpu.Publish(wordAt(w.ring, at), markFor(at)<<markShift|uint32(f))

	w.gap = loneGap
	if w.unflushed {
		w.gap = 0
	}
	w.promised, w.unflushed = 0, true

	// The next record is likely of the same size. Its first line would only be taken back.
	switch {
	case !w.fits(lines, arena):
	case arena > 0:
		cpu.PrefetchToWrite(&w.arena[(w.arenaBytes+w.nextGap())%arenaSize], min(len(body), maxPrefetch))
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

	spill uint64 // 1 if the last record took two lines, as the next then may
}

// next returns the form of the next record, and whether there is a record.
func (r *ringReader) next() (f form, ready bool) {
	f = form(wordAt(r.ring, r.lines).Load() ^ markFor(r.lines)<<markShift)
	return f, f <= maxForm
}

// idle reports whether what next returned, not being ready, is what a sound ring
// would hold: a word that was cleared, or the last lap's.
func (r *ringReader) idle(f form) bool {
	word := uint32(f) ^ markFor(r.lines)<<markShift
	return word == 0 || form(word^markFor(r.lines+ringLines)<<markShift) <= maxForm
}

var errCorruptRing = fmt.Errorf("%w: the shared ring holds something that no sender would write", provider.ErrCorrupt)

// take returns the body of the next record, and moves past that.
func (r *ringReader) take(f form) []byte { return r.nextBody(f, uint64(gapAt(r.ring, r.lines).Load())) }

func (r *ringReader) owesRoom() bool {
	return r.lines-r.linesFreed >= ringLines/4 || r.arenaBytes-r.arenaFreed >= firstArena/4
}

// free gives room back, a quarter at a time to keep that cache line quiet.
func (r *ringReader) free() {
	r.linesFreed, r.arenaFreed = r.lines, r.arenaBytes
	r.linesRead.Store(r.lines)
	r.arenaRead.Store(r.arenaBytes)
}
