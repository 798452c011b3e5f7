package engine

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/fifo"
)

const selfQueue = 64

// A selfPort carries an endpoint's messages to itself, whichever providers it
// has. One Peer is both ends of the conversation, and needs no handshake.
type selfPort struct {
	e      *Endpoint
	sink   provider.Sink // nil while there is no conversation
	frames fifo.Queue[selfFrame]
	head   provider.Head
}

type selfFrame struct {
	head provider.Head
	body []byte
}

var selfTraits = provider.Traits{Class: provider.Memory, MaxBody: bufpool.MaxSize, Lossless: true}

func (p *Peer) connectSelf() {
	e := p.e
	if e.self == nil {
		e.self = &selfPort{e: e}
		e.polled, e.connected = append(e.polled, e.self), append(e.connected, e.self)
	}
	rail := provider.Rail{Device: "self", Addr: "self", Scope: provider.Node}
	t := (&port{e: e, name: "self", traits: selfTraits, log: e.log}).newPath(awaitingReady)
	t.peer, t.id, t.route = p, 1, p.plan.Route("self", selfTraits, rail, rail)
	e.self.sink = t
	t.attach(e.self)
	p.theirSession, p.wallet = p.session, credit.NewWallet(p.account.StartedWithFloor())
	p.establish(t)
}

func (s *selfPort) Send(head *provider.Head, body []byte) bool {
	if s.frames.Len() >= selfQueue {
		return false
	}
	s.frames.Push(selfFrame{*head, s.e.buffers.Clone(body)})
	return true
}

func (s *selfPort) Flush() {
	if s.e.armed && s.e.lastAsleep != nil {
		s.e.waiter.Wake()
	}
}

func (s *selfPort) Close() { s.sink, s.frames = nil, fifo.Queue[selfFrame]{} }

func (s *selfPort) Poll(bool) bool {
	n := s.frames.Len()
	for range n {
		f := s.frames.Pop()
		s.head = f.head
		s.sink.Frame(&s.head, f.body)
		s.e.buffers.Put(f.body)
	}
	if n > 0 {
		s.sink.Writable()
	}
	return n > 0
}

func (s *selfPort) Arm() (fd int, idle bool) { return -1, s.frames.Len() == 0 }
