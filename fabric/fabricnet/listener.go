package fabricnet

import (
	"fmt"
	"net"
	"sync"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/container/fifo"
)

// maxBacklog is Linux's default for sockets.
const maxBacklog = 4096

var errEndpointClosed = fmt.Errorf("%w: the endpoint is %w", net.ErrClosed, fabric.ErrClosed)

type listener struct {
	mux  *mux
	addr Addr

	mu      sync.Mutex // guards what follows
	changed sync.Cond
	backlog fifo.Queue[*Conn]
	err     error // why it ended
}

// Listen takes streams for a service, which is any name of 1 to 255 bytes. An
// endpoint may have many services, but only one listener for each; another gives
// [syscall.EADDRINUSE].
//
// A dial succeeds without waiting for Accept, while fewer than 4,096 streams do.
// Closing the listener resets those, and leaves accepted ones alone. Closing the
// endpoint closes the listener.
func Listen(endpoint *fabric.Endpoint, service string) (net.Listener, error) {
	m := muxOf(endpoint)
	defer m.start()
	l := &listener{mux: m, addr: Addr{m.name, service}}
	l.changed.L = &l.mu
	if err := l.register(); err != nil {
		return nil, l.opError("listen", err)
	}
	return l, nil
}

func (l *listener) register() error {
	m, service := l.mux, l.addr.Service
	if err := checkService(service); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed():
		return errEndpointClosed
	case m.listeners[service] != nil:
		return syscall.EADDRINUSE
	}
	m.listeners[service] = l
	return nil
}

// admit accepts a dial, if it can.
func (l *listener) admit(s *session, id streamID) refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err != nil:
		return noListener
	case l.backlog.Len() >= maxBacklog:
		return backlogFull
	}
	c, why := s.addAccepted(id, l.addr.Service)
	if why != notRefused {
		return why
	}
	c.post(kindAccepted, 0, nil)
	l.backlog.Push(c)
	l.changed.Signal()
	return notRefused
}

func (l *listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.backlog.Len() == 0 {
		l.changed.Wait()
	}
	if l.err != nil {
		return nil, l.opError("accept", l.err)
	}
	return l.backlog.Pop(), nil
}

func (l *listener) Close() error {
	m := l.mux
	m.mu.Lock()
	if m.listeners[l.addr.Service] == l {
		delete(m.listeners, l.addr.Service)
	}
	m.mu.Unlock()
	first := l.end(net.ErrClosed)
	if !first {
		return l.opError("close", net.ErrClosed)
	}
	return nil
}

func (l *listener) end(cause error) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return false
	}
	l.err = cause
	l.changed.Broadcast()
	for l.backlog.Len() > 0 {
		l.backlog.Pop().reset()
	}
	return true
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) opError(op string, cause error) error {
	return &net.OpError{Op: op, Net: network, Addr: l.addr, Err: cause}
}
