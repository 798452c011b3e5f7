package fabricnet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
)

// A mux is all of one endpoint's listeners and sessions. It starts with the first Listen
// or Dial, and lasts as long as the endpoint so that it can refuse dials.
type mux struct {
	spaces
	endpoint *fabric.Endpoint
	name     string
	started  sync.Once
	growth   atomic.Int64 // of all receive windows

	mu        sync.Mutex // guards both maps
	listeners map[string]*listener
	sessions  map[*fabric.Peer]*session
}

var muxes = struct {
	sync.Mutex
	of map[*fabric.Endpoint]*mux
}{of: map[*fabric.Endpoint]*mux{}}

func muxOf(e *fabric.Endpoint) *mux {
	muxes.Lock()
	defer muxes.Unlock()
	m := muxes.of[e]
	if m == nil {
		m = &mux{
			spaces: spacesOf(e), endpoint: e, name: e.Addr().String(),
			listeners: map[string]*listener{}, sessions: map[*fabric.Peer]*session{},
		}
		muxes.of[e] = m
	}
	return m
}

// start follows muxOf. Listen registers in between, so that a dial that has been
// waiting for it is not refused.
func (m *mux) start() { m.started.Do(func() { go m.run() }) }

// run starts a session for each peer that says hello, until the endpoint closes.
func (m *mux) run() {
	anyHello := fabric.Match{Ignore: fabric.AnyTag}
	for {
		if _, err := m.hellos.Probe(context.Background(), anyHello); err != nil {
			break
		}
		if hello, ok := takeWaiting(m.hellos, anyHello); ok {
			m.sessionWith(hello.From).greeted.Store(true)
		}
	}

	muxes.Lock()
	delete(muxes.of, m.endpoint)
	muxes.Unlock()

	m.mu.Lock()
	listeners := m.listeners
	m.listeners = nil
	m.mu.Unlock()
	for _, l := range listeners {
		l.end(errEndpointClosed)
	}
}

// closed reports whether the endpoint is, which run may not have noticed yet.
func (m *mux) closed() bool {
	request := m.opens.PostRecv(fabric.Match{Tag: fabric.AnyTag}, nil) // no stream has this id
	request.Cancel()
	_, err := request.Wait(context.Background())
	return errors.Is(err, fabric.ErrClosed)
}

func (m *mux) sessionWith(peer *fabric.Peer) *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[peer]
	if s == nil {
		s = &session{spaces: m.spaces, mux: m, peer: peer, conns: map[streamID]*Conn{}}
		m.sessions[peer] = s
		go s.answerDials()
		go func() {
			s.drain()
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.sessions, peer)
		}()
	}
	return s
}

func (m *mux) listenerFor(service string) *listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listeners[service]
}
