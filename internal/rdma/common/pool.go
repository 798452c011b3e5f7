package common

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A Buffer is an index into a Pool.
type Buffer int32

// NoBuffer is none.
const NoBuffer Buffer = -1

// A Pool is one registered mapping, cut into buffers of one size. The first few stay
// with its owner, for receives, and the rest are shared out.
type Pool struct {
	memory []byte
	region rdma.Region
	addr   uint64
	key    uint32
	size   int
	free   []Buffer
}

// NewPool maps and registers own+shared buffers.
func NewPool(hw rdma.Device, own, shared, size int) (*Pool, error) {
	memory, err := unix.Mmap(-1, 0, (own+shared)*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping buffers: %w", err)
	}
	// On older kernels, copy-on-write after a fork would leave the device with the child's pages.
	err = unix.Madvise(memory, unix.MADV_DONTFORK)
	var region rdma.Region
	if err == nil {
		region, err = hw.Register(memory, rdma.LocalWrite)
	}
	if err != nil {
		return nil, errors.Join(ExplainLocking(err, len(memory)), unix.Munmap(memory))
	}
	p := &Pool{memory: memory, region: region, addr: region.Addr(), key: region.LocalKey(), size: size}
	for b := range shared {
		p.free = append(p.free, Buffer(own+b))
	}
	return p, nil
}

// Bytes is the whole of a buffer.
func (p *Pool) Bytes(b Buffer) []byte { return p.memory[int(b)*p.size:][:p.size] }

// Work describes the first n bytes of a buffer.
func (p *Pool) Work(id uint64, b Buffer, n int) rdma.Work {
	return rdma.Work{ID: id, Addr: p.addr + uint64(int(b)*p.size), Len: uint32(n), LocalKey: p.key}
}

// Close needs the device to have finished with every buffer.
func (p *Pool) Close() error { return errors.Join(p.region.Close(), unix.Munmap(p.memory)) }

// A Share is one user's claim on a pool's shared buffers. It shrinks as the pool
// empties, so that stopped peers leave some for the rest.
type Share struct {
	pool  *Pool
	held  int
	group *Group // or nil
}

// A Group is the Shares that may all stall at once. Together they take at most half
// of the buffers that others leave.
type Group struct{ held int }

// Share starts with no buffer.
func (p *Pool) Share() Share { return Share{pool: p} }

// ShareIn is Share for a member of a group.
func (p *Pool) ShareIn(g *Group) Share { return Share{pool: p, group: g} }

// HasRoom reports whether Take may be called.
func (s *Share) HasRoom() bool {
	room := len(s.pool.free)
	if s.group != nil {
		room -= s.group.held
	}
	return 4*s.held < room
}

func (s *Share) count(buffers int) {
	s.held += buffers
	if s.group != nil {
		s.group.held += buffers
	}
}

// Take returns the buffer that was last given back, and so is likely in the cache.
func (s *Share) Take() Buffer {
	last := len(s.pool.free) - 1
	b := s.pool.free[last]
	s.pool.free = s.pool.free[:last]
	s.count(1)
	return b
}

// Put takes back a buffer, or NoBuffer.
func (s *Share) Put(b Buffer) {
	if b != NoBuffer {
		s.count(-1)
		s.pool.free = append(s.pool.free, b)
	}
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
