package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/sock"
)

// This file lays Go types over shared memory. That is sound because:
//
//   - The types hold no pointers, and every bit pattern is a valid value.
//   - A mapping is of a memfd that is sealed against shrinking, so touching it
//     cannot raise SIGBUS whatever becomes of the peer.
//   - Each side unmaps only its own mapping, and nothing refers to it afterwards.
//   - A peer may write anything there at any time, so each index and length is
//     read once and checked before use.

const (
	lineSize = 64

	// The ring holds heads, and bodies up to maxInline. Longer bodies go in the
	// arena, whose pages a pair that sends only small messages never touches.
	// So a bundle of those, for which Room was asked, goes in the ring up to maxPromised.
	ringLines   = 256
	maxInline   = 1024
	maxPromised = 3 << 10
	firstArena  = 256 << 10
	maxBody     = 64 << 10

	// These are for a writer that has grown (arena.go).
	grownInline = 448 // a bundle of 8-byte messages is quicker in the ring
	arenaSize   = 1 << 20

	maxCopies = 8
	maxConns  = 64 * 64 // one for each bit of a doorbell
)

// A segment is what two endpoints share. The dialler writes to channel 0.
type segment struct {
	controls [2]control

	// A record that starts near the end runs on into the slack, and does not wrap.
	rings  [2]ring
	arenas [2][arenaSize + maxBody]byte
}

type ring [ringLines*lineSize + maxPromised + 2*lineSize]byte

// A control is one channel's state. Fields that different sides write are two
// lines apart, as processors fetch lines in pairs.
type control struct {
	// Set by the reader.
	linesRead, arenaRead atomic.Uint64
	_                    [2*lineSize - 16]byte
	inactive             atomic.Uint32 // it is not polling this ring, so ring its doorbell
	canPull              atomic.Uint32 // it can read the writer's memory
	_                    [2*lineSize - 8]byte

	// Set by the writer.
	wantsRoom atomic.Uint32
	_         [2*lineSize - 4]byte
	epoch     atomic.Uint32 // rises to revoke every key
	_         uint32
	cookie    atomic.Uint64 // random; a process that shows it at cookieAt is the writer
	cookieAt  atomic.Uint64 // zero if the writer allows no direct copies
	_         [2*lineSize - 24]byte

	copies [maxCopies]sharedCopy
}

// A sharedCopy is a large copy whose chunks the reader and the writer both claim.
type sharedCopy struct {
	state       atomic.Uint64 // a copyState
	key         atomic.Uint64
	src, dst    atomic.Uint64
	size, chunk atomic.Uint64

	// The two struct iovecs that the writer's system call reads: a byte of the reader's
	// guard page, and the chunk. They live here so that the reader can empty the second.
	guardBase, guardLen   atomic.Uint64
	remoteBase, remoteLen atomic.Uint64

	mayWait atomic.Uint64 // 1 if the reader's pages may be slow to come

	_ [2*lineSize - 88]byte
}

// A doorbell is where an endpoint's peers mark the rings that it must poll, and see whether it sleeps.
type doorbell struct {
	sleep   atomic.Uint64 // zero while it polls, and otherwise a new number for each sleep
	_       [2*lineSize - 8]byte
	summary atomic.Uint64 // which words of rung have a bit set
	_       [2*lineSize - 8]byte
	rung    [maxConns / 64]atomic.Uint64
}

// wordAt returns the word that starts a line of a ring.
func wordAt(ring *ring, line uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&ring[line%ringLines*lineSize]))
}

// gapAt returns the word of a record that says how much of the arena comes before its body.
func gapAt(ring *ring, line uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&ring[line%ringLines*lineSize+prefixSize]))
}

// releasePages frees the whole pages in a part of a mapping, for both sides. They read as zeros afterwards.
func releasePages(part []byte) {
	page := uint64(os.Getpagesize())
	whole := part[min(-addressOf(part)%page, uint64(len(part))):]
	_ = unix.Madvise(whole[:uint64(len(whole))/page*page], unix.MADV_REMOVE) // it refuses locked pages, which then stay
}

type shared interface{ segment | doorbell }

// A mapping is this process's view of shared memory.
type mapping[T shared] struct {
	view  *T
	bytes []byte
}

const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// create makes shared memory with no name, which goes when its last user does.
func create[T shared](label string) (m mapping[T], fd int, err error) {
	fd, err = unix.MemfdCreate(label, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return m, -1, sock.Explain("memfd_create", err)
	}
	err = unix.Ftruncate(fd, int64(unsafe.Sizeof(*m.view)))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err == nil {
		m, err = attach[T](fd)
	}
	if err != nil {
		sock.Close(fd)
		return m, -1, fmt.Errorf("making %d bytes of shared memory: %w", unsafe.Sizeof(*m.view), err)
	}
	return m, fd, nil
}

// attach maps a descriptor, which may have come from anyone.
func attach[T shared](fd int) (m mapping[T], err error) {
	size := int(unsafe.Sizeof(*m.view))
	var file unix.Stat_t
	var system unix.Statfs_t
	got, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	// Huge pages can be sealed too, but run out with a SIGBUS.
	if err != nil || got&seals != seals || unix.Fstat(fd, &file) != nil || file.Size != int64(size) ||
		unix.Fstatfs(fd, &system) != nil || system.Type != unix.TMPFS_MAGIC {
		return m, errors.New("the shared memory is not a sealed memfd of the right size")
	}
	m.bytes, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return m, sock.Explain("mmap", err)
	}
	m.view = (*T)(unsafe.Pointer(&m.bytes[0]))
	return m, nil
}

func (m *mapping[T]) detach() {
	if m.view != nil {
		_ = unix.Munmap(m.bytes) // it fails only for a range that is not a mapping
		*m = mapping[T]{}
	}
}
