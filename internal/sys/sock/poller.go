package sock

import (
	"errors"
	"log/slog"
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

// transient are the errors of accept that say nothing of the listener: Linux hands
// on a network error that the new connection has already had.
var transient = []error{
	unix.EINTR, unix.ECONNABORTED, unix.EPROTO, unix.ENOPROTOOPT, unix.EOPNOTSUPP,
	unix.ENETDOWN, unix.ENETUNREACH, unix.ENONET, unix.EHOSTDOWN, unix.EHOSTUNREACH,
}

// A Poller owns descriptors, and calls a function for each that is ready.
type Poller struct {
	epoll    Epoll
	log      *slog.Logger
	handlers map[int32]func(events uint32)
	events   [64]unix.EpollEvent
	paused   []int // listeners
	warned   bool

	wake   func()
	timers []timer
}

// A timer is a call that Poll is to make later.
type timer struct {
	at   time.Time
	wake *time.Timer
	call func()
}

// NewPoller makes an empty Poller. It calls wake, from any goroutine, when Poll has
// work that no descriptor shows.
func NewPoller(log *slog.Logger, wake func()) (*Poller, error) {
	epoll, err := NewEpoll()
	if err != nil {
		return nil, err
	}
	return &Poller{epoll: epoll, log: log, wake: wake, handlers: make(map[int32]func(uint32))}, nil
}

// FD is readable while any descriptor is ready.
func (p *Poller) FD() int { return int(p.epoll) }

// Add takes over fd, closing it on failure.
func (p *Poller) Add(fd int, events uint32, ready func(events uint32)) error {
	if err := p.epoll.Add(fd, events); err != nil {
		Close(fd)
		return err
	}
	p.handlers[int32(fd)] = ready
	return nil
}

// Watch changes the events that make fd ready.
func (p *Poller) Watch(fd int, events uint32) { p.epoll.Modify(fd, events) }

// Mute stops reporting on fd, even a hang-up.
func (p *Poller) Mute(fd int) { p.epoll.Remove(fd) }

// Unmute undoes Mute.
func (p *Poller) Unmute(fd int, events uint32) error { return p.epoll.Add(fd, events) }

// Drop closes fd.
func (p *Poller) Drop(fd int) {
	p.Mute(fd) // closing is not enough while a child that has yet to exec holds a copy
	delete(p.handlers, int32(fd))
	p.paused = slices.DeleteFunc(p.paused, func(listener int) bool { return listener == fd })
	Close(fd)
}

// Listen takes over a listening socket, and passes on each connection to it.
func (p *Poller) Listen(fd int, accepted func(fd int)) error {
	return p.Add(fd, unix.EPOLLIN, func(uint32) {
		for range acceptsPerPoll {
			conn, _, err := unix.Accept4(fd, Flags)
			switch {
			case err == nil:
				mark(conn)
				accepted(conn)
			case errors.Is(err, unix.EAGAIN):
				return
			case !slices.Contains(transient, err):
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
	p.paused = append(p.paused, listener)
	p.After(acceptPause, func() {
		for _, fd := range p.paused {
			p.Watch(fd, unix.EPOLLIN)
		}
		p.paused = nil
	})
}

// After has Poll make a call once d has passed.
func (p *Poller) After(d time.Duration, call func()) {
	at := time.Now().Add(d) // first, so that wake cannot be called before it
	p.timers = append(p.timers, timer{at, time.AfterFunc(d, p.wake), call})
}

func (p *Poller) runTimers() {
	now := time.Now()
	for {
		i := slices.IndexFunc(p.timers, func(t timer) bool { return !now.Before(t.at) })
		if i < 0 {
			return
		}
		call := p.timers[i].call
		p.timers = slices.Delete(p.timers, i, i+1)
		call()
	}
}

// Poll serves the descriptors that are ready, and reports whether there were any.
func (p *Poller) Poll() bool {
	if len(p.timers) > 0 {
		p.runTimers()
	}
	n := p.epoll.poll(p.events[:])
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
	for _, t := range p.timers {
		t.wake.Stop()
	}
	p.handlers, p.timers = nil, nil
	_ = p.epoll.Close()
}

// Close closes a descriptor that has nothing to write back, so cannot fail to.
func Close(fd int) { _ = unix.Close(fd) }
