package shm

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A pusher is the sender's side of direct copies. A key's ID is the epoch in which
// it was made, a serial number, and mayWaitBit.
type pusher struct {
	exposed map[uint64][]byte
	epoch   uint32
	keys    uint32
	canPush bool
	pushJob writeJob
}

// mayWaitBit marks memory outside Go's heap, whose pages may be slow to come.
const mayWaitBit = 1

func mayWait(buf []byte) uint64 {
	if memory.Safe(buf) {
		return 0
	}
	return mayWaitBit
}

// Expose implements [provider.Direct].
func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if !c.established || c.ended || !c.port.allowCMA || c.out.canPull.Load() == 0 {
		return provider.Key{}, false
	}
	if c.exposed == nil {
		c.exposed = make(map[uint64][]byte)
	}
	c.keys++
	key := provider.Key{Addr: addressOf(buf), ID: uint64(c.epoch)<<32 | uint64(c.keys<<1) | mayWait(buf)}
	c.exposed[key.ID] = buf
	return key, true
}

// Release implements [provider.Direct].
func (c *conn) Release(key provider.Key) { delete(c.exposed, key.ID) }

// Revoke implements [provider.Direct]. Cancelling is rare, so one shared word
// serves for all keys, and the other messages fall back to the ring.
func (c *conn) Revoke(key provider.Key) {
	if _, live := c.exposed[key.ID]; live {
		c.revokeAll()
	}
}

func (c *conn) revokeAll() {
	c.pushJob.revoke()
	c.epoch++
	c.out.epoch.Swap(c.epoch) // not a store, which later writes to the buffers could overtake
	clear(c.exposed)
}

// openCopy returns a copy that has a chunk for us, or nil.
func (c *conn) openCopy() (found *sharedCopy) {
	if !c.canPush || c.ended || c.pushJob.copy != nil || len(c.exposed) == 0 {
		return nil
	}
	for i := range c.out.copies {
		j := &c.out.copies[i]
		if j.state.Load()&openBit == 0 { // a sender polls here, and unpacking each state is slow
			continue
		}
		s := j.load()
		if !s.open || s.pushing || s.front >= s.back || c.exposed[j.key.Load()] == nil {
			continue
		}
		if size := j.size.Load(); size > maxHalved || 2*uint64(s.back)*j.chunk.Load() > size {
			return j
		}
		found = j
	}
	return found
}

// push starts to write one chunk into the receiver's buffer, if it has shared a copy.
func (c *conn) push() bool {
	j := c.openCopy()
	if j == nil {
		return false
	}
	// The state is read first, so the claim fails if the rest is of another copy.
	s := j.load()
	buf, size, chunk, dst := c.exposed[j.key.Load()], j.size.Load(), j.chunk.Load(), j.dst.Load()
	if !s.open || s.pushing || s.front >= s.back || buf == nil {
		return true
	}
	start := j.src.Load() - addressOf(buf)
	if start > uint64(len(buf)) || size > uint64(len(buf))-start || chunk == 0 || chunk > uint64(chunkSize(len(buf), true)) || uint64(s.back-1)*chunk >= size {
		c.canPush = j.load() != s // or else the copy makes no sense
		return true
	}
	src, offset := piece(buf[start:][:size], int(chunk), s.back-1)

	w := &c.pushJob
	w.conn, w.copy, w.state, w.src, w.dst, w.errno = c, j, s, src, dst+offset, 0
	c.run(w)
	return true
}

// finishChunk ends a claim, and gives the chunk back if it was not written. The
// receiver changes the state at most once a chunk, so a few tries are plenty.
func (j *sharedCopy) finishChunk(serial uint32, written bool) {
	for range maxCount {
		s := j.load()
		if s.serial != serial || !s.pushing {
			return // it saw us stopped, and took the chunk back
		}
		done := s
		done.pushing = false
		if !written {
			done.back, done.open = min(s.back+1, maxCount), false
		}
		if won := j.change(s, done); won {
			return
		}
	}
}
