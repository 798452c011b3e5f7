package backend

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/fabric"
)

// The spaces that a listener opens. A sender's first message is its name, in the first.
const helloSpace, dataSpace = "hello", "data"

// A listener takes one connection, as NCCL's do. One thread uses it at a time.
type listener struct {
	session      *session
	hellos, data fabric.Space
	hello        fabric.Request
	name         [nameSize]byte
	accepted     bool
}

func listen(r ref, into *handle) (ref, error) {
	s, err := sessions.get(r)
	if err != nil {
		return 0, err
	}
	h, err := newHandle(s.address(), s.key, s.name)
	if err != nil {
		return 0, err
	}
	*into = h
	l := &listener{session: s, hellos: s.endpoint.OpenSpace(h.space(helloSpace)), data: s.endpoint.OpenSpace(h.space(dataSpace))}
	l.hello = l.hellos.PostRecv(fabric.Match{}, l.name[:]) // now, so that connecting does not wait for accept
	return listeners.add(l), nil
}

// accept gives zero until a sender has come.
func accept(r ref) (ref, error) {
	l, err := listeners.get(r)
	if err != nil || l.accepted || !l.hello.Done() {
		return 0, err
	}
	hello, err := l.hello.Wait(context.Background())
	if err != nil {
		return 0, fmt.Errorf("accepting: %w", err)
	}
	l.accepted = true
	_ = l.hellos.Close() // which refuses a second sender; it fails only for another kind of space
	return comms.add(newReceiver(l.session, l.data, hello.From, printable(l.name[:hello.Len]))), nil
}

func (l *listener) owner() *session { return l.session }

func (l *listener) close() {
	if !l.accepted {
		_, _ = l.hellos.Close(), l.data.Close() // as in accept
	}
}

// A dial is a connection being made in the background. Its peer and err are set once done is closed.
type dial struct {
	cancel context.CancelFunc
	done   chan struct{}
	peer   *fabric.Peer
	err    error
}

// connect gives zero until the listener has answered. NCCL calls it again with the same handle.
func connect(r ref, h handle) (ref, error) {
	s, err := sessions.get(r)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	d, started := s.dials[h]
	if !started {
		addr, err := h.addr(s.key, s.address().Node)
		if err != nil {
			return 0, fmt.Errorf("connecting to %s: %w: %w", h.name(), errSettings, err)
		}
		s.dials[h] = s.dial(addr, h)
		return 0, nil
	}
	select {
	case <-d.done:
	default:
		return 0, nil
	}
	delete(s.dials, h)
	if d.err != nil {
		return 0, fmt.Errorf("connecting to %s: %w", h.name(), d.err)
	}
	return comms.add(s.sender(d.peer, h)), nil
}

func (s *session) dial(addr fabric.Addr, h handle) *dial {
	ctx, cancel := context.WithCancel(context.Background())
	d := &dial{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		defer cancel()
		d.peer, d.err = s.endpoint.Connect(ctx, addr)
		if d.err == nil {
			_, d.err = s.endpoint.RemoteSpace(h.space(helloSpace)).PostSendSync(d.peer, 0, []byte(s.name)).Wait(ctx)
		}
	}()
	return d
}

func (s *session) sender(to *fabric.Peer, h handle) *comm {
	return &comm{session: s, space: s.endpoint.RemoteSpace(h.space(dataSpace)), peer: to, peerName: h.name(), sends: true}
}

// cancelDials closes each as a sender, since its listener may have accepted it.
func (s *session) cancelDials() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for h, d := range s.dials {
		d.cancel()
		<-d.done
		if d.peer != nil {
			s.sender(d.peer, h).close()
		}
	}
	clear(s.dials)
}
