// Package doze lets one goroutine sleep on several descriptors and a deadline,
// through Go's own poller, so that it holds no thread meanwhile.
package doze

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sock"
)

// A Bed is where the goroutine sleeps. Wake may be called at any time, and Sleep
// alongside the rest; the other methods need a lock.
type Bed struct {
	epoll   *os.File
	epollFD int
	raw     syscall.RawConn
	bell    *os.File // an eventfd; as a File it is safe to write after Close
	bellFD  int

	known, watched []int

	collect func(uintptr) bool // collectEvents, bound once so that Sleep does not allocate
	events  [8]unix.EpollEvent
	fired   int
}

// New makes a Bed with no deadline.
func New() (*Bed, error) {
	epollFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, sock.Explain("epoll_create1", err)
	}
	// Only a non-blocking descriptor joins Go's poller.
	err = unix.SetNonblock(epollFD, true)
	b := &Bed{epoll: os.NewFile(uintptr(epollFD), "weft-epoll"), epollFD: epollFD}
	b.collect = b.collectEvents
	if err == nil {
		b.raw, err = b.epoll.SyscallConn()
	}
	if err == nil {
		b.bellFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
		err = sock.Explain("eventfd", err)
	}
	if err == nil {
		b.bell = os.NewFile(uintptr(b.bellFD), "weft-wake")
		// Edge-triggered, so that it never needs reading.
		err = b.control(unix.EPOLL_CTL_ADD, b.bellFD, unix.EPOLLET)
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("preparing to sleep: %w", err)
	}
	return b, nil
}

// Watch makes Sleep return when fd is next readable. It lapses then, so that
// traffic to a caller who is spinning wakes no one.
func (b *Bed) Watch(fd int) error {
	if slices.Contains(b.watched, fd) {
		return nil
	}
	op := unix.EPOLL_CTL_MOD
	if !slices.Contains(b.known, fd) {
		op = unix.EPOLL_CTL_ADD
	}
	if err := b.control(op, fd, unix.EPOLLONESHOT); err != nil {
		return err
	}
	if op == unix.EPOLL_CTL_ADD {
		b.known = append(b.known, fd)
	}
	b.watched = append(b.watched, fd)
	return nil
}

func (b *Bed) control(op, fd int, mode uint32) error {
	return sock.Explain("epoll_ctl", unix.EpollCtl(b.epollFD, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN | mode, Fd: int32(fd)}))
}

// WakeIn sets the deadline, for a Sleep under way too.
func (b *Bed) WakeIn(d time.Duration) {
	_ = b.epoll.SetReadDeadline(time.Now().Add(d)) // fails only after Close
}

// Wake ends the current Sleep, or else the next.
func (b *Bed) Wake() {
	_, _ = b.bell.Write(increment[:]) // fails only after Close
}

var increment = [8]byte{1}

// Sleep waits for a watched descriptor, the deadline or Wake. Call Rise next.
func (b *Bed) Sleep() {
	b.fired = 0
	_ = b.raw.Read(b.collect) // the error only tells the deadline from the others
}

func (b *Bed) collectEvents(fd uintptr) bool {
	n, err := unix.EpollWait(int(fd), b.events[:], 0)
	b.fired = max(n, 0)
	return n > 0 || errors.Is(err, unix.EINTR)
}

// Rise notes which watches lapsed during Sleep.
func (b *Bed) Rise() {
	for _, event := range b.events[:b.fired] {
		if i := slices.Index(b.watched, int(event.Fd)); i >= 0 {
			b.watched = slices.Delete(b.watched, i, i+1)
		}
	}
}

// Close frees the descriptors.
func (b *Bed) Close() {
	_ = b.epoll.Close()
	_ = b.bell.Close()
}
