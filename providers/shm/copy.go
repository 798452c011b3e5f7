package shm

// A large copy is cut into chunks. The receiver reads them from the front and
// the sender writes them from the back, each claiming one at a time by a
// compare-and-swap on the copy's state, so a busy sender simply does none.
//
// With several copies under way, each side does its own half of each before any of the other's. A buffer
// that is used again then stays in the same cores' caches.

const (
	// Both sides copy a share of anything that makes two of these.
	minChunk = 8 << 10

	// maxChunk bounds how long a cancellation, or a small read, waits for a copy.
	maxChunk = 256 << 10

	// maxHalved is the longest copy whose halves are worth keeping apart. It bounds how long the first waits for the others.
	maxHalved = 4 << 20

	countBits = 20
	maxCount  = 1<<countBits - 1
)

// A copyState says which chunks are unclaimed: those from front up to back.
type copyState struct {
	serial      uint32 // tells this copy from earlier ones in its slot
	front, back int
	open        bool // the sender may claim a chunk
	pushing     bool // it has claimed chunk back, and may be writing it
}

const (
	openBit = 1 << (2*countBits + iota)
	pushingBit
	serialShift = 2*countBits + iota
	serialMask  = 1<<(64-serialShift) - 1
)

func (j *sharedCopy) load() copyState {
	word := j.state.Load()
	return copyState{
		serial: uint32(word >> serialShift), front: int(word & maxCount), back: int(word >> countBits & maxCount),
		open: word&openBit != 0, pushing: word&pushingBit != 0,
	}
}

func (s copyState) pack() uint64 {
	word := uint64(s.serial)<<serialShift | uint64(s.back)<<countBits | uint64(s.front)
	if s.open {
		word |= openBit
	}
	if s.pushing {
		word |= pushingBit
	}
	return word
}

func (j *sharedCopy) change(from, to copyState) bool {
	return j.state.CompareAndSwap(from.pack(), to.pack())
}

// chunkSize splits a copy between two sides. With others queued behind it there
// is work enough for both, and fewer system calls are better.
func chunkSize(size int, queued bool) int {
	const page = 4096
	chunk := maxChunk
	if !queued {
		chunk = min(chunk, max(minChunk, (size/2+page-1)&^(page-1)))
	}
	return max(chunk, size/maxCount+1)
}

// piece returns the i'th chunk of b, and its offset.
func piece(b []byte, chunk, i int) ([]byte, uint64) {
	return b[i*chunk : min(len(b), (i+1)*chunk)], uint64(i * chunk)
}
