package verbs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rdma"
)

// maxHalfOpen bounds what requests can cost before their senders prove to be
// there. Those over the limit are dropped, and come again.
const maxHalfOpen = 128

var errReplaced = errors.New("the peer opened another queue pair for its reads")

// A manager is the connection manager of one physical port. It passes each
// datagram to its session, and starts a session for each new request.
type manager struct {
	*datagramSocket
	device     *device
	selected   selection
	localPort  atomic.Pointer[localPort] // nil while the port cannot carry traffic
	halfOpen   atomic.Int32
	requesting atomic.Int32
	listeners  knownListeners
	parked     parkedLinks

	warnedOfVersion atomic.Bool

	mu       sync.Mutex // guards the rest, and each session's target
	sessions map[sessionID]*session
	refusing bool
	heard    address // the sender of the latest request or reply
	heardAt  time.Time
}

// A localPort is the address of a working port. It never changes.
type localPort struct {
	address
	rail     provider.Rail
	port     rdma.Port
	number   uint8
	gidIndex uint8
	netdev   uint32 // the index of the GID's interface

	partition                  partition
	trafficClass, serviceLevel uint8
}

func (s *localPort) routeTo(remote address) rdma.Route {
	return rdma.Route{
		GID: remote.GID, LID: remote.LID, Port: s.number, SourceIndex: s.gidIndex, Global: s.port.NeedsGID,
		TrafficClass: s.trafficClass, ServiceLevel: s.serviceLevel,
	}
}

// noAnswer names the likely causes of a request's going unanswered.
func (s *localPort) noAnswer() error {
	const summary = "no answer on the RDMA fabric: the peer has ended or is stopped, or these two ports cannot reach each other"
	switch {
	case s.port.Ethernet:
		return errors.New(summary + "; check that their addresses have a route between them, that UDP port 4791 is open, and that both GIDs are of one RoCE version")
	case s.partition.key&fullMember == 0:
		return fmt.Errorf(summary+"; this one is only a limited member of partition %#x, so the other must be a full one", s.partition.key)
	}
	return fmt.Errorf(summary+"; check that they are on one subnet, and that both use partition %#x (WEFT_VERBS_PKEY)", s.partition.key)
}

func newManager(d *device, selected selection) (x *manager, err error) {
	x = &manager{device: d, selected: selected, sessions: map[sessionID]*session{}}
	x.datagramSocket, err = newDatagramSocket(d, selected.number, selected.partition.index, x.dispatch)
	if err != nil {
		return nil, err
	}
	x.update(selected.portState)
	return x, nil
}

// update records the port's present state.
func (x *manager) update(state portState) {
	p := x.device.port
	source, err := state.source(p.settings.GIDIndex)
	if err == nil {
		err = x.usePartition(state.partition.index)
	}
	if err != nil {
		p.log.Info("an RDMA port is out of use", "reason", err)
		x.localPort.Store(nil)
		return
	}
	addr := address{Nonce: p.nonce, GID: source.Value, QP: x.qp.Number(), LID: state.LID}
	x.localPort.Store(&localPort{
		address: addr, port: state.Port, number: uint8(state.number), gidIndex: uint8(source.Index), netdev: source.Interface,
		partition: state.partition, trafficClass: state.trafficClass, serviceLevel: valueOr(p.settings.ServiceLevel, 0),
		rail: provider.Rail{Device: state.name(), Addr: string(encode(addr)), Subnet: source.subnet, Far: state.far},
	})
}

func (x *manager) dispatch(datagram []byte) {
	m, err := decode[message](datagram)
	if errors.Is(err, errs.ErrVersion) && !x.warnedOfVersion.Swap(true) {
		x.device.port.log.Warn("refused an RDMA connection of another version", "reason", err)
	}
	local := x.localPort.Load()
	if err != nil || local == nil || m.To.GID != local.GID {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if m.Kind == request || m.Kind == reply {
		x.heard, x.heardAt = m.From, time.Now()
	}
	switch s := x.sessions[m.Session]; {
	case m.Kind == shutdown:
		if m.To.Nonce == local.Nonce {
			x.device.port.closedPeers.add(m.From.Nonce)
			x.endSessions(func(remote address) bool { return remote == m.From }, errPeerClosed)
		}
	case s != nil:
		if m.From == s.remote && m.To.Nonce == local.Nonce {
			s.receive(m)
		}
	case m.Kind == request && m.QPInfo.valid() && !x.refusing && x.halfOpen.Load() < maxHalfOpen:
		x.serveRequest(local, m)
	}
}

// serveRequest starts a session for a new request. It needs the lock.
func (x *manager) serveRequest(local *localPort, m message) {
	ctx, parent := x.device.ctx, x.sessions[m.Parent]
	ours := m.To.Nonce == local.Nonce
	if ours && m.Parent != 0 {
		if parent == nil || parent.remote != m.From {
			return
		}
		ctx = parent.ctx
	}
	s := x.newSession(ctx, local, m.Session, m.From)
	s.halfOpen = true
	x.halfOpen.Add(1)
	x.sessions[s.id] = s
	switch {
	case !ours:
		s.run(func() error { return s.reject(m) })
		return
	case m.Parent == 0:
		newConn(s, nil)
	default:
		if parent.target != nil {
			parent.target.end(errReplaced)
		}
		parent.target = s
	}
	s.run(func() error { return s.accept(m.QPInfo) })
}

// endSessions needs the lock.
func (x *manager) endSessions(with func(remote address) bool, cause error) {
	for _, s := range x.sessions {
		if with(s.remote) {
			s.end(cause)
		}
	}
}

func (x *manager) heardLately(remote address) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.heard == remote && time.Since(x.heardAt) < firstResend<<requests
}

func (x *manager) addSession(s *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sessions[s.id] = s
}

func (x *manager) removeSession(s *session) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.sessions, s.id)
}

// refuseSessions returns once no request can start another.
func (x *manager) refuseSessions() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refusing = true
}
