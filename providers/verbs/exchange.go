package verbs

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
)

// maxHalfOpen bounds what requests can cost before their senders prove to be
// there. Those over the limit are dropped, and come again.
const maxHalfOpen = 128

var errReplaced = errors.New("the peer opened another queue pair for its reads")

// An exchange is the connection manager of one physical port. It passes each
// datagram to its session, and starts a session for each new request.
type exchange struct {
	*datagramSocket
	device   *device
	selected selection
	site     atomic.Pointer[site] // nil while the port cannot carry traffic
	halfOpen atomic.Int32

	mu       sync.Mutex // guards the rest, and each session's target
	sessions map[sessionID]*session
	refusing bool
}

// A site is the address of a working port. It never changes.
type site struct {
	address
	rail     provider.Rail
	port     rdma.Port
	number   uint8
	gidIndex uint8
}

func (s *site) routeTo(remote address) rdma.Route {
	return rdma.Route{GID: remote.GID, LID: remote.LID, Port: s.number, SourceIndex: s.gidIndex, Global: s.port.NeedsGID}
}

func newExchange(d *device, selected selection) (x *exchange, err error) {
	x = &exchange{device: d, selected: selected, sessions: map[sessionID]*session{}}
	if x.datagramSocket, err = newDatagramSocket(d.hw, selected.number, x.dispatch); err != nil {
		return nil, err
	}
	x.settle(selected.portState)
	return x, nil
}

// settle takes in the port's present state.
func (x *exchange) settle(state portState) {
	p := x.device.port
	source, err := state.source(p.gidIndex)
	if err != nil {
		p.log.Info("an RDMA port is out of use", "reason", err)
		x.site.Store(nil)
		return
	}
	addr := address{Nonce: p.nonce, GID: source.Value, QP: x.qp.Number(), LID: state.LID}
	x.site.Store(&site{
		address: addr, port: state.Port, number: uint8(state.number), gidIndex: uint8(source.Index),
		rail: provider.Rail{Device: state.name(), Addr: string(encode(addr)), Subnet: source.subnet, Far: state.far},
	})
}

func (x *exchange) dispatch(datagram []byte) {
	m, err := decode[message](datagram)
	here := x.site.Load()
	if err != nil || here == nil || m.To.GID != here.GID {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	switch s := x.sessions[m.Session]; {
	case m.Kind == farewell:
		if m.To.Nonce == here.Nonce {
			x.seeOff(m.From)
		}
	case s != nil:
		if m.From == s.remote && m.To.Nonce == here.Nonce {
			s.hear(m)
		}
	case m.Kind == request && m.Offer.valid() && !x.refusing && x.halfOpen.Load() < maxHalfOpen:
		x.answer(here, m)
	}
}

// answer starts a session for a new request. It needs the lock.
func (x *exchange) answer(here *site, m message) {
	ctx, parent := x.device.ctx, x.sessions[m.Parent]
	ours := m.To.Nonce == here.Nonce
	if ours && m.Parent != 0 {
		if parent == nil || parent.remote != m.From {
			return
		}
		ctx = parent.ctx
	}
	s := x.newSession(ctx, here, m.Session, m.From)
	s.halfOpen = true
	x.halfOpen.Add(1)
	x.sessions[s.id] = s
	switch {
	case !ours:
		s.run(func() error { return s.turnAway(m) })
		return
	case m.Parent == 0:
		newConn(s, nil)
	default:
		if parent.target != nil {
			parent.target.end(errReplaced)
		}
		parent.target = s
	}
	s.run(func() error { return s.accept(m.Offer) })
}

// seeOff ends every session with an endpoint that has closed. It needs the lock.
func (x *exchange) seeOff(remote address) {
	x.device.port.departed.add(remote.Nonce)
	for _, s := range x.sessions {
		if s.remote == remote {
			s.end(errDeparted)
		}
	}
}

func (x *exchange) remember(s *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sessions[s.id] = s
}

func (x *exchange) forget(s *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.sessions, s.id)
}

// refuseSessions returns once no request can start another.
func (x *exchange) refuseSessions() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refusing = true
}
