package shm

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/sys/cpu"
)

// stopCheckInterval is how long a sender may hold a chunk before we ask whether it is stopped.
const stopCheckInterval = 5 * time.Millisecond

var (
	errRecalled    = errors.New("recalled")
	errRevoked     = errors.New("the sender has revoked its buffer")
	errCannotPull  = errors.New("direct copies do not work with this peer")
	errCorruptCopy = fmt.Errorf("%w: a shared copy is in an impossible state", provider.ErrCorrupt)
)

// A read is one call of Read.
type read struct {
	dst   []byte // nil in a free slot
	key   provider.Key
	token uint64
	err   error // once set, it only waits for its buffer to be safe

	serial        uint32
	chunk, chunks int
	done          int // chunks that we have read, all from the front
	shared        bool
	waitingSince  time.Time // for the sender's last chunk
}

// A puller is the receiver's side of direct copies.
type puller struct {
	canPull  bool
	canShare bool // we could tell if the sender were stopped while it writes
	helped   bool // it wrote some of the last read

	queued  fifo.Queue[read]
	small   fifo.Queue[read] // these go first
	job     readJob
	recalls bool // some of the queued reads have been recalled

	// A ring of reads under way, each with the copy of the same index.
	reads      [maxCopies]read
	first, len int
	serial     uint32
}

func (p *puller) pulling() bool {
	return p.len > 0 || p.queued.Len() > 0 || p.small.Len() > 0 || p.job.read != nil
}

// Read implements [provider.Direct].
func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	if r := (read{dst: dst, key: key, token: token}); len(dst) < minChunk {
		c.small.Push(r)
	} else {
		c.queued.Push(r)
	}
	c.port.schedule(c)
}

// Recall implements [provider.Direct].
func (c *conn) Recall(token uint64) { c.recall(func(r *read) bool { return r.token == token }) }

func (c *conn) recallAll() { c.recall(func(*read) bool { return true }) }

func (c *conn) recall(chosen func(*read) bool) {
	for i := range c.reads {
		if r := &c.reads[i]; r.dst != nil && chosen(r) {
			r.err = errRecalled
		}
	}
	for _, q := range [...]*fifo.Queue[read]{&c.queued, &c.small} {
		for i := range q.Len() {
			if r := q.At(i); chosen(r) {
				r.err, c.recalls = errRecalled, true
			}
		}
	}
	c.port.schedule(c)
}

// pull starts to copy at most one chunk, and ends the reads that are over.
func (c *conn) pull() (busy bool) {
	if c.recalls {
		c.recalls = false
		c.dropRecalled(&c.queued)
		c.dropRecalled(&c.small)
		busy = true
	}
	for c.len < maxCopies && c.queued.Len() > 0 {
		c.begin(c.queued.Pop())
	}
	copied := c.job.read == nil && c.small.Len() > 0
	if copied {
		c.job.small = c.small.Pop()
		c.readChunk(&c.job.small, c.job.small.dst, 0)
	}
	copied = copied || c.copyOwnHalf()
	for n := range c.len {
		i := (c.first + n) % maxCopies
		r, j := &c.reads[i], &c.in.copies[i]
		if r.dst == nil {
			continue
		}
		if !copied && c.job.read == nil && r.err == nil {
			copied = c.copyChunk(r, j)
		}
		if c.job.read != r && c.finished(r, j) {
			token, err := r.token, r.err
			c.helped = r.done < r.chunks
			*r, busy = read{}, true
			c.sink.CopyDone(token, err)
		}
	}
	for c.len > 0 && c.reads[c.first].dst == nil {
		c.first, c.len = (c.first+1)%maxCopies, c.len-1
	}
	return busy || copied
}

func (c *conn) dropRecalled(q *fifo.Queue[read]) {
	for range q.Len() {
		if r := q.Pop(); r.err == nil {
			q.Push(r)
		} else {
			c.sink.CopyDone(r.token, r.err)
		}
	}
}

func (c *conn) begin(r read) {
	i := (c.first + c.len) % maxCopies
	backlogged := c.len+c.queued.Len() >= maxCopies/2
	c.serial = (c.serial + 1) & serialMask
	r.serial, r.chunk = c.serial, chunkSize(len(r.dst), backlogged || !c.canShare)
	r.chunks = (len(r.dst) + r.chunk - 1) / r.chunk
	r.shared = c.canPull && c.canShare && r.err == nil && (backlogged && len(r.dst) >= minChunk || r.chunks > 1)
	if r.shared {
		j := &c.in.copies[i]
		// The sender is polling this line, and would take it back between atomic stores.
		cpu.Publish64(&j.guardBase, guardPage())
		cpu.Publish64(&j.guardLen, 1)
		cpu.Publish64(&j.mayWait, mayWait(r.dst))
		cpu.Publish64(&j.key, r.key.ID)
		cpu.Publish64(&j.src, r.key.Addr)
		cpu.Publish64(&j.dst, addressOf(r.dst))
		cpu.Publish64(&j.size, uint64(len(r.dst)))
		cpu.Publish64(&j.chunk, uint64(r.chunk))
		j.state.Store(copyState{serial: r.serial, back: r.chunks, open: true}.pack())
		c.ringDoorbell()
	}
	c.reads[i] = r
	c.len++
}

// copyOwnHalf reads a chunk from the front half of a copy, while the sender is doing the back halves.
func (c *conn) copyOwnHalf() bool {
	for n := 0; n < c.len && c.helped && c.job.read == nil; n++ {
		i := (c.first + n) % maxCopies
		r := &c.reads[i]
		if r.dst != nil && r.err == nil && (2*r.done < r.chunks || !r.shared || len(r.dst) > maxHalved) && c.copyChunk(r, &c.in.copies[i]) {
			return true
		}
	}
	return false
}

// copyChunk reads the next chunk, unless the sender has claimed it.
func (c *conn) copyChunk(r *read, j *sharedCopy) bool {
	if r.done == r.chunks {
		return false
	}
	if r.shared {
		s := j.load()
		if s.back <= r.done {
			return false
		}
		claimed := s
		claimed.front = r.done + 1
		if won := j.change(s, claimed); !won {
			return true
		}
	}
	dst, offset := piece(r.dst, r.chunk, r.done)
	r.done++
	c.readChunk(r, dst, offset)
	return true
}

// finished reports whether a read has ended, with nobody left writing to its buffer.
func (c *conn) finished(r *read, j *sharedCopy) bool {
	if !r.shared {
		return r.err != nil || r.done == r.chunks
	}
	s := j.load()
	if (s.serial != r.serial || s.front != r.done || s.back < r.done || s.back > r.chunks) && !c.ended {
		c.fail(errCorruptCopy)
	}
	if c.ended && r.err == nil && (s.pushing || s.back != r.done || s.serial != r.serial) {
		r.err = errHungUp
	}
	if r.err == nil && s.back > r.done {
		return false
	}
	closed := s
	closed.open = false
	if lostRace := s.open && !j.change(s, closed); lostRace {
		return false
	}
	if !s.pushing || c.hungUp {
		return true
	}
	c.awaitPusher(r, j, closed)
	return false
}

// awaitPusher takes a chunk back from a sender that is stopped. With its iovec
// emptied first, the write that it was about to make copies nothing.
func (c *conn) awaitPusher(r *read, j *sharedCopy, s copyState) {
	now := time.Now()
	if r.waitingSince.IsZero() {
		r.waitingSince = now
	}
	if now.Sub(r.waitingSince) < stopCheckInterval {
		return
	}
	r.waitingSince = now
	j.remoteLen.Store(0)
	if c.process.stopped() {
		back := s
		back.back, back.pushing = min(s.back+1, maxCount), false
		j.change(s, back)
	}
}

// canAdvance reports whether pull has anything to do but wait for the sender.
func (c *conn) canAdvance() bool {
	if c.recalls || c.len < maxCopies && c.queued.Len() > 0 {
		return true
	}
	if c.job.read != nil || c.small.Len() > 0 {
		return c.job.read == nil
	}
	for i := range c.reads {
		if r := &c.reads[i]; r.dst != nil {
			s := c.in.copies[i].load()
			if !r.shared || s.open || !s.pushing || c.hungUp || r.err == nil && s.back > r.done {
				return true
			}
		}
	}
	return false
}
