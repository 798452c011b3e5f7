// Package seqpacket is a Weft provider in a module of its own. It carries frames
// between the processes of one host, over Unix SOCK_SEQPACKET sockets.
//
//	ep, err := fabric.Open(fabric.Config{
//		Provider:  "seqpacket",
//		Providers: []provider.Provider{seqpacket.Provider{}},
//	})
//
// It implements only the three required interfaces. Matching, large messages,
// one-sided operations, authentication and reconnection come from the engine.
package seqpacket

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	// maxBody is well within a socket's default send buffer, which a packet must fit.
	maxBody = 32 << 10

	socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

	// batch bounds the sockets that one Poll serves, and the packets from each.
	batch = 32
)

// Provider has no settings.
type Provider struct{}

// Name selects the provider in FI_PROVIDER.
func (Provider) Name() string { return "seqpacket" }

// Open listens on a socket that is named after the endpoint.
func (Provider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	listener, err := newSocket()
	if err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	p := &port{host: host, id: options.Endpoint, epoll: epoll, listener: listener, conns: map[int32]*conn{}}
	if err := p.listen(); err != nil {
		return nil, errors.Join(fmt.Errorf("listen: %w", err), p.Close())
	}
	return p, nil
}

func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	return fd, os.NewSyscallError("socket", err)
}

// addressOf is in the abstract namespace, so a killed process leaves nothing behind.
func addressOf(id provider.ID) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@weft-seqpacket-" + id.String()}
}

// A port needs no lock, since the engine makes one call at a time.
type port struct {
	host            provider.Host
	id              provider.ID
	epoll, listener int
	conns           map[int32]*conn // by descriptor

	events  [batch]unix.EpollEvent
	in, out [provider.HeadSize + maxBody]byte // apart, since the engine sends while it reads a frame
}

func (p *port) listen() error {
	if err := unix.Bind(p.listener, addressOf(p.id)); err != nil {
		return err
	}
	if err := unix.Listen(p.listener, unix.SOMAXCONN); err != nil {
		return err
	}
	return p.watch(unix.EPOLL_CTL_ADD, p.listener, unix.EPOLLIN)
}

func (p *port) watch(op, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

func (p *port) Traits() provider.Traits {
	return provider.Traits{Class: provider.Socket, MaxBody: maxBody}
}

func (p *port) Rails() []provider.Rail {
	return []provider.Rail{{Device: "unix", Addr: string(p.id[:]), Scope: provider.Node}}
}

func (p *port) Dial(_, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	if len(remote.Addr) != len(p.id) {
		return nil, errors.New("not a seqpacket address")
	}
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	// A Unix socket connects or fails at once.
	if err := unix.Connect(fd, addressOf(provider.ID([]byte(remote.Addr)))); err != nil {
		if errors.Is(err, unix.ECONNREFUSED) {
			err = provider.ErrGone // nobody has the name, and no endpoint's is used again
		}
		return nil, errors.Join(err, unix.Close(fd))
	}
	// Up has to wait for Poll, which will find the socket writable.
	c, err := p.adopt(fd, unix.EPOLLIN|unix.EPOLLOUT)
	if err != nil {
		return nil, err
	}
	c.sink, c.dialling = sink, true
	return c, nil
}

// adopt closes fd if it fails.
func (p *port) adopt(fd int, events uint32) (*conn, error) {
	if err := p.watch(unix.EPOLL_CTL_ADD, fd, events); err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_ctl", err), unix.Close(fd))
	}
	c := &conn{port: p, fd: fd}
	p.conns[int32(fd)] = c
	return c, nil
}

// Poll is always thorough, since one system call looks at every socket.
func (p *port) Poll(bool) (busy bool) {
	ready, _ := unix.EpollWait(p.epoll, p.events[:], 0) // after a signal, the next Poll will do
	for _, event := range p.events[:max(ready, 0)] {
		if c := p.conns[event.Fd]; c != nil {
			c.poll(event.Events)
		} else {
			p.accept()
		}
	}
	return ready > 0
}

// accept leaves any failure to the dialler, who sees a hang-up or no answer.
func (p *port) accept() {
	fd, _, err := unix.Accept4(p.listener, socketFlags)
	if err != nil {
		return
	}
	if c, err := p.adopt(fd, unix.EPOLLIN); err == nil {
		c.sink = p.host.Accept(c)
	}
}

// Arm has nothing to prepare: an epoll descriptor is readable for as long as any
// of its sockets has work, whether that came before this call or after.
func (p *port) Arm() (fd int, idle bool) { return p.epoll, true }

func (p *port) Close() error { return errors.Join(unix.Close(p.listener), unix.Close(p.epoll)) }
