package fabricnet

import (
	"context"
	"errors"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// A hub is all of one endpoint's listeners and sessions. It starts with the first
// Listen or Dial, and lasts as long as the endpoint so that it can refuse dials.
type hub struct {
	spaces
	endpoint *fabric.Endpoint
	name     string
	started  sync.Once

	mu        sync.Mutex // guards both maps
	listeners map[string]*listener
	sessions  map[*fabric.Peer]*session
}

var hubs = struct {
	sync.Mutex
	of map[*fabric.Endpoint]*hub
}{of: map[*fabric.Endpoint]*hub{}}

func hubOf(e *fabric.Endpoint) *hub {
	hubs.Lock()
	defer hubs.Unlock()
	h := hubs.of[e]
	if h == nil {
		h = &hub{
			spaces: spacesOf(e), endpoint: e, name: e.Addr().String(),
			listeners: map[string]*listener{}, sessions: map[*fabric.Peer]*session{},
		}
		hubs.of[e] = h
	}
	return h
}

// start follows hubOf. Listen registers in between, so that a dial that has been
// waiting for it is not refused.
func (h *hub) start() { h.started.Do(func() { go h.run() }) }

// run starts a session for each peer that says hello, until the endpoint closes.
func (h *hub) run() {
	anyHello := fabric.Match{Ignore: fabric.AnyTag}
	for {
		if _, err := h.hellos.Probe(context.Background(), anyHello); err != nil {
			break
		}
		if hello, ok := takeWaiting(h.hellos, anyHello); ok {
			h.sessionWith(hello.From).greeted.Store(true)
		}
	}

	hubs.Lock()
	delete(hubs.of, h.endpoint)
	hubs.Unlock()

	h.mu.Lock()
	listeners := h.listeners
	h.listeners = nil
	h.mu.Unlock()
	for _, l := range listeners {
		l.end(errEndpointClosed)
	}
}

// closed reports whether the endpoint is, which run may not have noticed yet.
func (h *hub) closed() bool {
	request := h.opens.PostRecv(fabric.Match{Tag: fabric.AnyTag}, nil) // no stream has this id
	request.Cancel()
	_, err := request.Wait(context.Background())
	return errors.Is(err, fabric.ErrClosed)
}

func (h *hub) sessionWith(peer *fabric.Peer) *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.sessions[peer]
	if s == nil {
		s = &session{spaces: h.spaces, hub: h, peer: peer, conns: map[streamID]*Conn{}}
		h.sessions[peer] = s
		go s.answerDials()
		go func() {
			s.sweep()
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.sessions, peer)
		}()
	}
	return s
}

func (h *hub) listenerFor(service string) *listener {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.listeners[service]
}
