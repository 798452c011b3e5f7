// Package cm holds empty connections in the kernel's RDMA connection manager, to learn when a
// process ends. Its queue pairs then just fall silent, but its kernel hangs up these
// connections, and refuses new ones.
//
// Any goroutine may make any call, and each may block briefly.
package cm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma/common"
)

// ErrNoListener is the answer of a host on which nothing has the port.
var ErrNoListener = errors.New("nothing listens at its port in the RDMA connection manager")

// A Path leads from a local port to a remote one.
type Path struct {
	Local, Remote [16]byte // GIDs
	Interface     uint32   // for a link-local RoCE GID

	InfiniBand          bool // which the rest are for
	LocalLID, RemoteLID uint16
	PartitionKey        uint16
	ServiceLevel        uint8
}

// A Manager is one endpoint's listeners and links.
type Manager struct {
	fd      int
	watcher io.Closer

	mu    sync.Mutex       // guards links, and each one's id
	links map[uint64]*Link // by name

	closingLinks sync.WaitGroup // those that are still using fd
}

// A Link is a connection that carries nothing.
type Link struct {
	m      *Manager
	name   uint64
	qp     uint32
	id     uint32
	hasID  bool
	events chan event
}

// Open makes a Manager with no listener. Its error names the mend.
func Open() (*Manager, error) {
	fd, err := unix.Open("/dev/infiniband/rdma_cm", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open /dev/infiniband/rdma_cm (%w): run modprobe rdma_ucm, and in a container pass that device in", err)
	}
	m := &Manager{fd: fd, links: map[uint64]*Link{}}
	m.watcher, err = common.Watch(fd, m.serve)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return m, nil
}

// Close ends the listeners, and hangs up any Link that is open.
func (m *Manager) Close() error {
	m.mu.Lock()
	for _, l := range m.links {
		l.hasID = false // so that its Close leaves the descriptor alone
	}
	m.mu.Unlock()
	m.closingLinks.Wait()
	return errors.Join(m.watcher.Close(), unix.Close(m.fd))
}

// Listen takes a port on every InfiniBand device, or on every RoCE one. It is not a TCP port.
func (m *Manager) Listen(infiniBand bool) (port uint16, err error) {
	const tries, firstPort = 16, 1 << 15
	anywhere := netip.IPv6Unspecified()
	for range tries {
		port = firstPort + uint16(rand.N(firstPort))
		err = m.listenAt(Path{InfiniBand: infiniBand, Local: anywhere.As16(), PartitionKey: 0xffff}, port)
		if err == nil {
			return port, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) && !infiniBand {
			anywhere = netip.IPv4Unspecified() // the kernel may lack IPv6
		}
	}
	return 0, fmt.Errorf("cannot listen in the RDMA connection manager: %w", err)
}

func (m *Manager) listenAt(p Path, port uint16) error {
	const noLink, backlog = 1, 1024
	id, err := create(m.fd, noLink, p.InfiniBand)
	if err != nil {
		return err
	}
	bind := bindCommand{ID: id}
	bind.Addr, bind.Size = p.sockaddr(p.Local, port)
	err = setOption(m.fd, id, levelID, optionOneFamily, make([]byte, 4))
	if err == nil {
		err = command(m.fd, opBind, bind, 0)
	}
	if err == nil {
		err = command(m.fd, opListen, numberCommand{id, backlog}, 0)
	}
	if err != nil {
		destroy(m.fd, id)
	}
	return err
}

// NewLink makes one that accepts a Connect to its name, which is random and above 1, or can itself Connect.
//
// It claims a queue pair's number, which must be the caller's own and have no other Link. The peer's
// kernel would take two connections with one number for a sign that the first is stale, and end that.
func (m *Manager) NewLink(name uint64, qp uint32) *Link {
	l := &Link{m: m, name: name, qp: qp, events: make(chan event, 2)}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.links[name] = l
	return l
}

func (m *Manager) serve() (more bool) {
	for {
		e, err := nextEvent(m.fd)
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		if e.Kind != connectRequest {
			m.deliver(e)
		} else if !m.accept(e) {
			destroy(m.fd, e.ID) // which refuses it, for another reason than invalidService
		}
	}
}

func (m *Manager) deliver(e event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[e.User]; l != nil && e.Kind != established {
		select {
		case l.events <- e:
		default: // any one ends it
		}
	}
}

func (m *Manager) accept(e event) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.links[e.Parameters.name()]
	if l == nil || l.hasID {
		return false
	}
	accept := acceptCommand{l.name, connectCommand{Parameters: parameters{QP: l.qp, Valid: 1}, ID: e.ID}}
	l.id, l.hasID = e.ID, command(m.fd, opAccept, accept, 0) == nil
	return l.hasID
}

// Connect calls the Link with this name, at a port that Listen gave. It passes each command to do, which may ration them.
func (l *Link) Connect(ctx context.Context, p Path, port uint16, name uint64, do func(func() error) error) error {
	fd := l.m.fd
	request := connectCommand{Parameters: requestFor(name, l.qp)}
	for _, step := range []struct {
		start func() error
		ends  uint32
	}{
		{func() error { return l.resolveAddr(p, port) }, addrResolved},
		{func() error { return l.resolveRoute(p, port) }, routeResolved},
		{func() error { request.ID = l.id; return command(fd, opConnect, request, 0) }, connectResponse},
	} {
		if err := do(step.start); err != nil {
			return err
		}
		if err := l.await(ctx, step.ends); err != nil {
			return err
		}
	}
	return do(func() error { return command(fd, opAccept, acceptCommand{l.name, connectCommand{ID: l.id}}, 0) })
}

func (l *Link) resolveAddr(p Path, port uint16) error {
	id, err := create(l.m.fd, l.name, p.InfiniBand)
	if err != nil {
		return err
	}
	l.m.mu.Lock()
	l.id, l.hasID = id, true
	l.m.mu.Unlock()
	resolve := resolveCommand{ID: id, Millis: resolveMillis}
	resolve.From, resolve.FromSize = p.sockaddr(p.Local, 0)
	resolve.To, resolve.ToSize = p.sockaddr(p.Remote, port)
	return command(l.m.fd, opResolveAddr, resolve, 0)
}

func (l *Link) resolveRoute(p Path, port uint16) error {
	if p.InfiniBand {
		return setOption(l.m.fd, l.id, levelIB, optionPath, p.record(port))
	}
	return command(l.m.fd, opResolveRoute, numberCommand{l.id, resolveMillis}, 0)
}

func (l *Link) await(ctx context.Context, kind uint32) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case e := <-l.events:
		switch {
		case e.Kind == kind:
			return nil
		case e.Kind == rejected && e.Status == invalidService:
			return ErrNoListener
		}
		return fmt.Errorf("the RDMA connection manager gave event %d, with status %d", e.Kind, int32(e.Status))
	}
}

// Made reports whether it has accepted a connection, or begun one.
func (l *Link) Made() bool {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	return l.hasID
}

// Wait returns when a connection that was made has ended, for whatever reason, or when ctx ends.
func (l *Link) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-l.events:
	}
}

// Close hangs up. It may be called again.
func (l *Link) Close() {
	l.m.mu.Lock()
	delete(l.m.links, l.name)
	hadID := l.hasID
	l.hasID = false
	if hadID {
		l.m.closingLinks.Add(1)
		defer l.m.closingLinks.Done()
	}
	l.m.mu.Unlock()
	if hadID {
		destroy(l.m.fd, l.id)
	}
}
