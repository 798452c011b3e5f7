package common

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

const (
	// While buffers are short, this often a pool counts those that have not come back since the time before.
	reviewEvery = 10 * time.Millisecond

	// A pool that has grown looks this often at whether it can shrink.
	trimEvery = time.Second
)

// A Buffer is an index into a Pool.
type Buffer int32

// NoBuffer is none.
const NoBuffer Buffer = -1

// A Pool is registered memory, cut into buffers of one size. The first few stay with its
// owner, for receives, and the rest are shared out.
//
// Work for a stopped or silent peer cannot be taken back from the device, so the pool grows
// by what such peers hold, and shrinks once they let go.
type Pool struct {
	registrar *Registrar
	size      int
	slabs     Closers // the first is for good
	slots     []slot

	fixed, shared int      // how many buffers the first slab has, and how many of those are shared out
	free, added   []Buffer // those of the first slab go first, so that the others drain

	reviews      uint32 // counts from 2, so that zero is long ago
	stalled      int    // buffers, at the last review
	review, trim Alarm
}

type slot struct {
	bytes   []byte
	addr    uint64
	key     uint32
	takenAt uint32 // in reviews; zero while it is not shared out
}

type slab struct {
	memory []byte
	region rdma.Region
}

func (s slab) Close() error { return errors.Join(s.region.Close(), unix.Munmap(s.memory)) }

// NewPool maps and registers own+shared buffers.
func NewPool(registrar *Registrar, calls *CallQueue, own, shared, size int) (*Pool, error) {
	p := &Pool{registrar: registrar, size: size, fixed: own + shared, shared: shared, reviews: 2}
	p.review, p.trim = NewAlarm(calls, reviewEvery, p.replaceStalled), NewAlarm(calls, trimEvery, p.shrink)
	if err := p.addSlab(p.fixed); err != nil {
		return nil, err
	}
	for b := range shared {
		p.free = append(p.free, Buffer(own+b))
	}
	return p, nil
}

func (p *Pool) addSlab(buffers int) error {
	memory, err := unix.Mmap(-1, 0, buffers*p.size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("mapping buffers: %w", err)
	}
	// On older kernels, copy-on-write after a fork would leave the device with the child's pages.
	err = unix.Madvise(memory, unix.MADV_DONTFORK)
	var region rdma.Region
	if err == nil {
		region, err = p.registrar.Device.Register(memory, rdma.LocalWrite|p.registrar.Lasting)
	}
	if err != nil {
		return errors.Join(ExplainLocking(err, len(memory)), unix.Munmap(memory))
	}
	p.slabs = append(p.slabs, slab{memory, region})
	for at := 0; at < len(memory); at += p.size {
		p.slots = append(p.slots, slot{bytes: memory[at : at+p.size : at+p.size], addr: region.Addr() + uint64(at), key: region.LocalKey()})
	}
	return nil
}

func (p *Pool) room() int { return len(p.free) + len(p.added) }

// replaceStalled keeps at least half of the usual number in circulation.
func (p *Pool) replaceStalled() {
	p.reviews++
	p.stalled = 0
	for _, s := range p.slots {
		if s.takenAt != 0 && p.reviews-s.takenAt >= 2 {
			p.stalled++
		}
	}
	first := len(p.slots)
	if first-p.fixed+p.shared-p.stalled >= p.shared/2 {
		return
	}
	if err := p.addSlab(max(p.shared, p.stalled) / 2); err != nil {
		p.registrar.warnOnce("cannot replace the RDMA buffers that stalled peers hold, so other sends wait", err)
		return
	}
	for b := first; b < len(p.slots); b++ {
		p.added = append(p.added, Buffer(b))
	}
	p.trim.Set()
}

func (p *Pool) shrink() {
	if len(p.added) < len(p.slots)-p.fixed || len(p.free) < p.shared/2 {
		p.trim.Set()
		return
	}
	_ = p.slabs[1:].Close() // only a device that has been removed refuses
	p.slabs, p.slots, p.added, p.stalled = p.slabs[:1], p.slots[:p.fixed], nil, 0
}

// Bytes is the whole of a buffer.
func (p *Pool) Bytes(b Buffer) []byte { return p.slots[b].bytes }

// Work describes the first n bytes of a buffer.
func (p *Pool) Work(id uint64, b Buffer, n int) rdma.Work {
	s := &p.slots[b]
	return rdma.Work{ID: id, Addr: s.addr, Len: uint32(n), LocalKey: s.key}
}

// Close needs the device to have finished with every buffer.
func (p *Pool) Close() error {
	p.review.Stop()
	p.trim.Stop()
	return p.slabs.Close()
}

// A Share is one user's claim on a pool's shared buffers. It shrinks as the pool empties.
type Share struct {
	pool    *Pool
	held    int
	freedAt uint32 // in the pool's reviews
}

// Share starts with no buffer.
func (p *Pool) Share() Share { return Share{pool: p} }

// HasRoom reports whether Take may be called. If not, that changes when a buffer is Put, or with a call
// in the pool's CallQueue. While some buffers are stalled, a Share that has freed none lately gets only one.
func (s *Share) HasRoom() bool {
	p := s.pool
	if 4*s.held < p.room() && (p.stalled == 0 || s.held == 0 || p.reviews-s.freedAt < 2) {
		return true
	}
	if p.room() < p.shared/2 {
		p.review.Set()
	}
	return false
}

// Take returns the buffer that was last given back, and so is likely in the cache.
func (s *Share) Take() Buffer {
	p, list := s.pool, &s.pool.free
	if len(*list) == 0 {
		list = &p.added
	}
	last := len(*list) - 1
	b := (*list)[last]
	*list, p.slots[b].takenAt = (*list)[:last], p.reviews
	s.held++
	return b
}

// Put takes back a buffer, or NoBuffer.
func (s *Share) Put(b Buffer) {
	p := s.pool
	switch {
	case b == NoBuffer:
		return
	case int(b) < p.fixed:
		p.free = append(p.free, b)
	default:
		p.added = append(p.added, b)
	}
	s.held--
	s.freedAt, p.slots[b].takenAt = p.reviews, 0
}

// ExplainLocking names the limit that a failed registration most likely hit.
func ExplainLocking(err error, size int) error {
	var limit unix.Rlimit
	refused := errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM)
	if !refused || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("cannot lock %d KiB more under a memlock limit of %d KiB (%w): raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker",
		(size+1023)>>10, limit.Cur>>10, err)
}
