package engine

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/credit"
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

func (e *Endpoint) connectSelf(p *Peer) {
	if e.ports.self == nil {
		e.ports.self = &selfPort{e: e}
		e.ports.all, e.ports.used = append(e.ports.all, e.ports.self), append(e.ports.used, e.ports.self)
	}
	traits := provider.Traits{Class: provider.Memory, MaxBody: bufpool.MaxSize, Lossless: true}
	c := e.newConn(&failover.Port{Name: "self", Traits: traits, Log: e.host.Log}, nil)
	c.peer, e.ports.self.sink = p, c
	c.attach(e.ports.self)
	p.session.Theirs, p.out.credit = p.session.Ours, credit.NewSender(p.in.credit.StartedWithFloor())
	rail := provider.Rail{Device: "self", Addr: "self", Scope: provider.Node}
	p.paths.Connector.Accept(&c.Conn, 1, rail, rail)
	c.establish(0)
}

func (s *selfPort) Send(head *provider.Head, body []byte) bool {
	if s.frames.Len() >= selfQueue {
		return false
	}
	s.frames.Push(selfFrame{*head, s.e.host.Buffers.Clone(body)})
	return true
}

func (s *selfPort) Flush() {
	if s.e.armed {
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
		s.e.host.Buffers.Put(f.body)
	}
	if n > 0 {
		s.sink.Writable()
	}
	return n > 0
}

func (s *selfPort) Arm() (fd int, idle bool) { return -1, s.frames.Len() == 0 }
