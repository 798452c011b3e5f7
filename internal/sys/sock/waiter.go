package sock

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Waiter lets one goroutine wait for several descriptors and a deadline. It waits in
// Go's own poller, so it holds no thread meanwhile.
//
// Wake may be called at any time, and Wait alongside the rest; the other methods need a lock.
type Waiter struct {
	epoll   Epoll
	file    *os.File // owns epoll
	raw     syscall.RawConn
	eventfd *os.File // as a File it is safe to write after Close

	added, watched []int

	collect func(uintptr) bool // collectEvents, bound once so that Wait does not allocate
	events  [8]unix.EpollEvent
	fired   int
}

// NewWaiter makes a Waiter with no deadline.
func NewWaiter() (*Waiter, error) {
	epoll, err := NewEpoll()
	if err != nil {
		return nil, err
	}
	w := &Waiter{epoll: epoll}
	w.collect = w.collectEvents
	if err := w.open(); err != nil {
		w.Close()
		return nil, fmt.Errorf("preparing to sleep: %w", err)
	}
	return w, nil
}

func (w *Waiter) open() error {
	// Only a non-blocking descriptor joins Go's poller.
	err := unix.SetNonblock(int(w.epoll), true)
	w.file = os.NewFile(uintptr(w.epoll), "weft-epoll")
	if err != nil {
		return err
	}
	w.raw, _ = w.file.SyscallConn() // fails only for a nil file
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return Explain("eventfd", err)
	}
	w.eventfd = os.NewFile(uintptr(fd), "weft-wake")
	// Edge-triggered, so that it never needs reading.
	return w.epoll.Add(fd, unix.EPOLLIN|unix.EPOLLET)
}

// Watch makes Wait return when fd is next readable. The watch fires only once, so that
// traffic to a caller who is spinning wakes no one.
func (w *Waiter) Watch(fd int) error {
	const once = unix.EPOLLIN | unix.EPOLLONESHOT
	switch {
	case slices.Contains(w.watched, fd):
		return nil
	case slices.Contains(w.added, fd):
		w.epoll.Modify(fd, once)
	default:
		if err := w.epoll.Add(fd, once); err != nil {
			return err
		}
		w.added = append(w.added, fd)
	}
	w.watched = append(w.watched, fd)
	return nil
}

// WakeIn sets the deadline, for a Wait under way too.
func (w *Waiter) WakeIn(d time.Duration) {
	_ = w.file.SetReadDeadline(time.Now().Add(d)) // fails only after Close
}

// Wake ends the current Wait, or else the next.
func (w *Waiter) Wake() {
	_, _ = w.eventfd.Write(increment[:]) // fails only after Close
}

var increment = [8]byte{1}

// Wait blocks until a watch fires, the deadline passes or Wake is called. Call ClearFired next.
func (w *Waiter) Wait() (expired bool) {
	w.fired = 0
	return w.raw.Read(w.collect) != nil
}

func (w *Waiter) collectEvents(fd uintptr) bool {
	w.fired = Epoll(fd).poll(w.events[:])
	return w.fired > 0
}

// ClearFired forgets the watches that fired during Wait, so that Watch renews them.
func (w *Waiter) ClearFired() {
	for _, event := range w.events[:w.fired] {
		if i := slices.Index(w.watched, int(event.Fd)); i >= 0 {
			w.watched = slices.Delete(w.watched, i, i+1)
		}
	}
}

// Close frees the descriptors.
func (w *Waiter) Close() {
	_ = w.file.Close()
	_ = w.eventfd.Close()
}
