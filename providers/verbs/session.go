package verbs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/cm"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const (
	// A request goes out at doubling intervals, for 1.2 seconds in all.
	firstResend = 40 * time.Millisecond
	requests    = 5

	// The last is repeated up to this often while the peer's port is busy with other dials.
	maxExtraRequests = 16

	halfOpenTimeout = 5 * time.Second

	notReadyDelay = 8 // 0.16 ms
	maxReadDepth  = 16
	wantInline    = 256
)

var (
	errHungUp        = errors.New("the peer closed the connection")
	errAbandoned     = errors.New("the peer never used the connection that it asked for")
	errWrongEndpoint = fmt.Errorf("another process has its queue pair: %w", provider.ErrGone)
)

// A sessionID is random and not zero. Those of the two ends differ in the last bit.
type sessionID uint64

func newSessionID() sessionID         { return sessionID(rand.Uint64() | 2) }
func (id sessionID) other() sessionID { return id ^ 1 }

// A session is the goroutine that owns one reliable queue pair, from the request
// to its destruction. It serves a conn, a reader, or, with no user, a peer's reader.
type session struct {
	manager *manager
	device  *device
	local   *localPort
	remote  address
	id      sessionID
	parent  sessionID // for a reader: its conn's session, as the peer knows it
	user    user
	target  *session // serves the peer's reads

	ctx       context.Context
	end       context.CancelCauseFunc
	inbox     chan message
	hungUp    chan struct{} // the peer has sent a disconnect
	confirmed chan struct{} // closed by an accepted conn, at the first arrival
	drained   chan struct{}

	link          *cm.Link // nil unless the peer's exit is watched for
	theirExitPort chan uint16

	// Poll may use qp from user.ready until user.failed.
	qp       rdma.QP
	handle   rdma.Handle
	qpInfo   qpInfo
	halfOpen bool
}

func (x *manager) newSession(ctx context.Context, local *localPort, id sessionID, remote address) *session {
	s := &session{
		manager: x, device: x.device, local: local, id: id, remote: remote,
		inbox: make(chan message, 1), hungUp: make(chan struct{}, 1),
		confirmed: make(chan struct{}), drained: make(chan struct{}), theirExitPort: make(chan uint16, 1),
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

// start runs a session that the manager does not know of yet.
func (s *session) start(body func() error) {
	s.manager.addSession(s)
	s.run(body)
}

func (s *session) run(body func() error) {
	s.device.port.sessions.Go(func() {
		err := s.device.gates.resolving.do(s.ctx, func() (err error) {
			s.handle, err = s.device.hw.NewHandle(s.local.routeTo(s.remote))
			return err
		})
		if err != nil {
			err = fmt.Errorf("%s has no route to the peer's port: %w", s.local.rail.Device, err)
		} else {
			err = body()
		}
		s.end(err)
		s.tearDown()
	})
}

// receive is called by the manager, and must not block.
func (s *session) receive(m message) {
	if m.Kind == disconnect {
		select {
		case s.hungUp <- struct{}{}:
		default:
		}
		s.end(errHungUp)
		return
	}
	select {
	case s.inbox <- m:
	default:
	}
}

func (s *session) send(kind messageKind) {
	m := message{Kind: kind, To: s.remote, From: s.local.address, Session: s.id.other(), Parent: s.parent, QPInfo: s.qpInfo}
	s.manager.send(s.handle, s.remote.QP, encode(m))
}

func (s *session) carriesFrames() bool {
	_, ok := s.user.(*conn)
	return ok
}

func (s *session) makeQP() (err error) {
	shape := rdma.Shape{Sends: 1, Receives: 1}
	if s.carriesFrames() {
		shape = rdma.Shape{Sends: sendDepth, Inline: wantInline}
	} else if s.user != nil {
		shape.Sends = readDepth
	}
	s.qp, err = s.device.queue.NewQP(shape)
	if err != nil {
		return common.ExplainLocking(err, int(shape.Sends)*(wantInline+64))
	}
	s.device.drained.Store(s.qp.Number(), s.drained)
	s.qpInfo = qpInfo{
		QP: s.qp.Number(), PSN: rand.Uint32() & mask24, MTU: s.local.port.MTU,
		ReadsServed: uint8(min(s.device.hw.Limits().ReadsServed, maxReadDepth)),
	}
	s.makeLink()
	return nil
}

func (s *session) connect(theirs qpInfo) error {
	link := rdma.Link{
		Route: s.local.routeTo(s.remote), MTU: min(s.qpInfo.MTU, theirs.MTU),
		RemoteQP: theirs.QP, LocalPSN: s.qpInfo.PSN, RemotePSN: theirs.PSN,
		ReadsServed: s.qpInfo.ReadsServed,
		ReadsIssued: uint8(min(s.device.hw.Limits().ReadsIssued, uint32(theirs.ReadsServed))),
		Partition:   s.local.partition.index,
		AckTimeout:  s.device.port.settings.ackTimeout(), Retries: retries, NotReadyDelay: notReadyDelay,
	}
	if s.user == nil {
		link.Access = rdma.RemoteRead
	} else if s.carriesFrames() {
		link.Access = rdma.RemoteWrite // for probes; no memory is registered for it
	}
	err := s.device.gates.finishing.do(s.ctx, func() error { return s.qp.Connect(link) })
	if err == nil && s.user != nil {
		s.device.port.calls.Post(s.user.ready)
	}
	return err
}

// dial, like accept and reject, returns why the session ended.
func (s *session) dial() error {
	if err := s.device.gates.starting.do(s.ctx, s.makeQP); err != nil {
		return err
	}
	theirs, err := s.request()
	if err == nil {
		err = s.connect(theirs)
	}
	if err != nil {
		return err
	}
	return s.awaitEnd(true)
}

func (s *session) request() (qpInfo, error) {
	s.manager.requesting.Add(1)
	defer s.manager.requesting.Add(-1)
	for attempt := 0; attempt < requests || attempt < requests+maxExtraRequests && s.manager.heardLately(s.remote); attempt++ {
		s.send(request)
		select {
		case m := <-s.inbox:
			if m.Kind == reject {
				return qpInfo{}, errWrongEndpoint
			}
			if m.Kind == reply && m.QPInfo.valid() {
				return m.QPInfo, nil
			}
		case <-time.After(firstResend << min(attempt, requests-1)):
		case <-s.ctx.Done():
			return qpInfo{}, context.Cause(s.ctx)
		}
	}
	s.probeForExit()
	return qpInfo{}, s.local.noAnswer()
}

func (s *session) accept(theirs qpInfo) error {
	if err := s.device.gates.finishing.do(s.ctx, s.makeQP); err != nil {
		if s.ctx.Err() == nil {
			s.device.port.log.Warn("cannot accept an RDMA connection", "reason", err)
		}
		return err
	}
	if err := s.connect(theirs); err != nil {
		return err
	}
	s.send(reply)
	confirmed, abandoned := s.confirmed, time.After(halfOpenTimeout)
	if s.user == nil {
		// Reads go unseen here. Its parent bounds this session instead.
		close(confirmed)
	}
	for {
		select {
		case <-s.inbox: // the request again, so the reply was lost
			s.send(reply)
		case <-confirmed:
			confirmed, abandoned = nil, nil
			s.leaveHalfOpen()
			if s.user != nil {
				return s.awaitEnd(false)
			}
		case <-abandoned:
			return errAbandoned
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}

// reject answers a request for an endpoint that had our queue pair's number.
func (s *session) reject(asked message) error {
	s.manager.send(s.handle, s.remote.QP, encode(message{Kind: reject, To: s.remote, From: asked.To, Session: s.id.other()}))
	return errWrongEndpoint
}

func (s *session) leaveHalfOpen() {
	if s.halfOpen {
		s.halfOpen = false
		s.manager.halfOpen.Add(-1)
	}
}
