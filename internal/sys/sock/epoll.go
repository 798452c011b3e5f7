package sock

import "golang.org/x/sys/unix"

// An Epoll is an epoll descriptor. It is readable while any descriptor in it is ready.
type Epoll int

// NewEpoll makes an empty Epoll.
func NewEpoll() (Epoll, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return Epoll(fd), Explain("epoll_create1", err)
}

// Add watches fd for the events. The caller still owns fd.
func (e Epoll) Add(fd int, events uint32) error {
	return Explain("epoll_ctl", e.control(unix.EPOLL_CTL_ADD, fd, events))
}

// Modify changes the events of a descriptor that was added. That allocates nothing in
// the kernel, and cannot fail.
func (e Epoll) Modify(fd int, events uint32) { _ = e.control(unix.EPOLL_CTL_MOD, fd, events) }

// Remove stops watching fd, if it was added.
func (e Epoll) Remove(fd int) { _ = e.control(unix.EPOLL_CTL_DEL, fd, 0) }

// Close closes the Epoll, but not the descriptors in it.
func (e Epoll) Close() error { return unix.Close(int(e)) }
