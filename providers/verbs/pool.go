package verbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A buffer is an index into a pool.
type buffer int32

const noBuffer buffer = -1

// A pool is one registered mapping, cut into buffers of one size.
type pool struct {
	memory []byte
	region rdma.Region
	addr   uint64
	key    uint32
	size   int
}

func newPool(hw rdma.Device, buffers, size int) (*pool, error) {
	memory, err := unix.Mmap(-1, 0, buffers*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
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
		return nil, errors.Join(explainLocking(err, len(memory)), unix.Munmap(memory))
	}
	return &pool{memory, region, region.Addr(), region.LocalKey(), size}, nil
}

func (p *pool) bytes(b buffer) []byte { return p.memory[int(b)*p.size:][:p.size] }

// work describes the first n bytes of a buffer.
func (p *pool) work(id uint64, b buffer, n int) rdma.Work {
	return rdma.Work{ID: id, Addr: p.addr + uint64(int(b)*p.size), Len: uint32(n), LocalKey: p.key}
}

func (p *pool) Close() error { return errors.Join(p.region.Close(), unix.Munmap(p.memory)) }

// explainLocking names the limit that a failed registration most likely met.
func explainLocking(err error, size int) error {
	var limit unix.Rlimit
	refused := errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM)
	if !refused || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("cannot lock %d KiB more under a memlock limit of %d KiB (%w): raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker",
		(size+1023)>>10, limit.Cur>>10, err)
}
