package sock

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Flags makes a new socket non-blocking, and keeps it from child processes.
const Flags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

const (
	acceptsPerPoll = 64

	// A listener that cannot accept stays readable, so it is set aside for this long.
	acceptPause = 100 * time.Millisecond
)

// passing are the errors of accept that say nothing of the listener: Linux hands
// on a network error that the new connection has already met.
var passing = []error{
	unix.EINTR, unix.ECONNABORTED, unix.EPROTO, unix.ENOPROTOOPT, unix.EOPNOTSUPP,
	unix.ENETDOWN, unix.ENETUNREACH, unix.ENONET, unix.EHOSTDOWN, unix.EHOSTUNREACH,
}

// A Poller owns descriptors, and calls a function for each that is ready.
type Poller struct {
	fd       int
	log      *slog.Logger
	handlers map[int32]func(events uint32)
	events   [64]unix.EpollEvent

	paused   []int
	resumeAt time.Time
	warned   bool
}

// NewPoller makes an empty Poller.
func NewPoller(log *slog.Logger) (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, Explain("epoll_create1", err)
	}
	return &Poller{fd: fd, log: log, handlers: make(map[int32]func(uint32))}, nil
}

// FD is readable while any descriptor is ready.
func (p *Poller) FD() int { return p.fd }

// Add takes over fd, closing it on failure.
func (p *Poller) Add(fd int, events uint32, ready func(events uint32)) error {
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}); err != nil {
		Close(fd)
		return Explain("epoll_ctl", err)
	}
	p.handlers[int32(fd)] = ready
	return nil
}

// Watch changes the events that make fd ready.
func (p *Poller) Watch(fd int, events uint32) {
	// Changing a registration allocates nothing in the kernel, and cannot fail.
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// Mute stops reporting on fd for good, even a hang-up.
func (p *Poller) Mute(fd int) { _ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) }

// Drop closes fd.
func (p *Poller) Drop(fd int) {
	p.Mute(fd) // closing is not enough while a child that has yet to exec holds a copy
	delete(p.handlers, int32(fd))
	Close(fd)
}

// Listen takes over a listening socket, and passes on each connection to it.
func (p *Poller) Listen(fd int, accepted func(fd int)) error {
	return p.Add(fd, unix.EPOLLIN, func(uint32) {
		for range acceptsPerPoll {
			conn, _, err := unix.Accept4(fd, Flags)
			switch {
			case err == nil:
				accepted(conn)
			case errors.Is(err, unix.EAGAIN):
				return
			case !slices.Contains(passing, err):
				p.pause(fd, err)
				return
			}
		}
	})
}

func (p *Poller) pause(listener int, err error) {
	if !p.warned {
		p.warned = true
		p.log.Warn("cannot accept connections", "reason", Explain("accept", err))
	}
	p.Watch(listener, 0)
	p.paused, p.resumeAt = append(p.paused, listener), time.Now().Add(acceptPause)
}

// Poll serves the descriptors that are ready, and reports whether there were any.
func (p *Poller) Poll() bool {
	if len(p.paused) > 0 && time.Now().After(p.resumeAt) {
		for _, fd := range p.paused {
			p.Watch(fd, unix.EPOLLIN)
		}
		p.paused = nil
	}
	n := epollPoll(p.fd, p.events[:])
	for _, event := range p.events[:n] {
		if ready := p.handlers[event.Fd]; ready != nil {
			ready(event.Events)
		}
	}
	return n > 0
}

// Close closes the Poller and every descriptor in it.
func (p *Poller) Close() {
	for fd := range p.handlers {
		Close(int(fd))
	}
	p.handlers = nil
	Close(p.fd)
}

// Close closes a descriptor that has nothing to write back, so cannot fail to.
func Close(fd int) { _ = unix.Close(fd) }

// Explain names a failed system call and, for a limit, the mend.
func Explain(call string, err error) error {
	err = os.NewSyscallError(call, err)
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w: raise the limit with ulimit -n", err)
	case errors.Is(err, unix.ETOOMANYREFS):
		return fmt.Errorf("%w: this user has too many descriptors on their way between processes: raise the limit with ulimit -n", err)
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w: raise the sysctl fs.file-max", err)
	case errors.Is(err, unix.ENOSPC) && call == "epoll_ctl":
		return fmt.Errorf("%w: raise the sysctl fs.epoll.max_user_watches", err)
	}
	return err
}
