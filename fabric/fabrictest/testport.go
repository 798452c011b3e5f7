package fabrictest

import (
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A testPort replaces the engine. It drives one Port exactly as the contract
// allows, and fails the test case at any call that the contract forbids.
type testPort struct {
	process  // of the Port
	inner    provider.Port
	traits   provider.Traits
	conns    []*testConn
	accepted []*testConn     // not yet taken by a rule
	onAccept func(*testConn) // runs inside Accept
	landingTracker
	closed bool

	polling atomic.Bool
	calls   int // from the provider, during this Poll

	railChanges int

	// With sleeps set, it polls only when the provider has said that there is work.
	sleeps, asleep bool
	armed          bool // at least once, so fd is known
	fd             int
	waker          handle[*waker]
}

// openPort opens a port in this process, with Options.Rails set to rails.
func (t *testCase) openPort(rails ...string) *testPort {
	s, err := t.near().tryOpenPort(t.node, rails)
	t.ok(err, "Open")
	return s
}

func (t *testCase) openFarPort() *testPort {
	s, err := t.far().tryOpenPort(t.node, nil)
	t.ok(err, "Open")
	return s
}

// openPorts opens a port in each process.
func (t *testCase) openPorts() (near, far *testPort) { return t.openPort(), t.openFarPort() }

func (p process) tryOpenPort(node provider.ID, rails []string) (_ *testPort, err error) {
	t := p.t
	s := &testPort{process: p, waker: openWaker(p), fd: -1}
	t.cleanup(func() { closeWaker(s.waker) })
	options := provider.Options{Node: node, Log: slog.New(slog.DiscardHandler), Rails: rails}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	if p.remote() {
		t.crossed.Store(true)
		port := remotePort{host: s}
		port.handle, err = openRemotePort(p, store(t, s), s.waker, options.Endpoint, rails)
		s.inner = port
	} else {
		s.inner, err = t.provider.Open(testHost{s, s.waker.local()}, options)
	}
	if err != nil {
		return nil, err
	}
	s.traits = s.inner.Traits()
	t.cleanup(s.close)
	return s, nil
}

type testHost struct {
	*testPort
	*waker
}

func (s *testPort) close() {
	if s.closed {
		return
	}
	s.closed = true
	for _, e := range s.conns {
		e.close()
	}
	s.t.ok(s.inner.Close(), "Port.Close")
}

// called records a call from the provider, and says whether it came at a legal time.
// If not, it may be on any goroutine, and the caller must touch nothing.
func (s *testPort) called(method string) bool {
	if !s.polling.Load() {
		s.t.flagf("%s was called outside Poll", method)
		return false
	}
	s.calls++
	s.expireLanding()
	return true
}

func (s *testPort) Accept(conn provider.Conn) provider.Sink {
	e := &testConn{port: s, conn: conn, up: true}
	if s.called("Accept") {
		s.conns, s.accepted = append(s.conns, e), append(s.accepted, e)
		if s.onAccept != nil {
			s.onAccept(e)
		}
	}
	return e
}

func (s *testPort) RailsChanged() {
	if s.called("RailsChanged") {
		s.railChanges++
	}
}

func (s *testPort) poll(thorough bool) (busy bool) {
	s.calls, s.asleep = 0, false
	s.polling.Store(true)
	busy = s.inner.Poll(thorough)
	s.polling.Store(false)
	s.expireLanding()
	s.t.require(busy || s.calls == 0, "Poll reported events, yet said that it was not busy")
	return busy
}

func (s *testPort) arm() {
	fd, idle := s.inner.Arm()
	if idle {
		s.t.require(!s.armed || fd == s.fd, "Arm gave descriptor %d, and then %d", s.fd, fd)
		s.armed, s.fd = true, fd
	}
	s.asleep = idle
}

// step polls the port if that is due, and says whether to poll again at once.
func (s *testPort) step() bool {
	if !s.sleeps {
		return s.poll(false) || s.poll(true)
	}
	if s.asleep && !awaitWake(0, s) {
		return false
	}
	clearWaker(s.waker)
	s.poll(true)
	s.arm()
	return true
}

// drive polls the ports until holds is true.
func (t *testCase) drive(what string, holds func() bool, ports ...*testPort) {
	for !holds() {
		t.inTime(what)
		busy := false
		for _, s := range ports {
			busy = s.step() || busy
		}
		switch {
		case busy:
		case ports[0].sleeps:
			awaitWake(10*time.Millisecond, ports...)
		default:
			time.Sleep(50 * time.Microsecond)
		}
	}
	t.exitIfDecided()
}

// pollBriefly polls for a moment, to give a forbidden event the chance to happen.
func (t *testCase) pollBriefly(ports ...*testPort) {
	turns := 0
	t.drive("a few polls", func() bool { turns++; return turns > 10 }, ports...)
}

func (s *testPort) route(other *testPort) (local, remote provider.Rail) {
	return s.routeTo(other.process, other.inner.Rails())
}

// routeTo picks the pair of rails that is surest to work. Within a host, that is the
// same device on both sides, and the one that reaches least far. Between hosts it is
// one subnet, or else one name.
func (s *testPort) routeTo(there process, theirs []provider.Rail) (local, remote provider.Rail) {
	ours, twoHosts := s.inner.Rails(), s.t.twoHosts && there.Far != s.Far
	best := 0
	for _, from := range ours {
		for _, to := range theirs {
			if fit := railFit(from, to, twoHosts); fit > best {
				best, local, remote = fit, from, to
			}
		}
	}
	s.t.require(best > 0, "two ports have no rail in common: %+v and %+v", ours, theirs)
	return local, remote
}

// railFit is zero for rails that cannot pair.
func railFit(from, to provider.Rail, twoHosts bool) (fit int) {
	sameSubnet, sameName := from.Subnet.Masked() == to.Subnet.Masked(), from.Device == to.Device
	switch {
	case from.Scope != to.Scope || from.Subnet.Addr().BitLen() != to.Subnet.Addr().BitLen():
		return 0
	case !twoHosts && sameSubnet && sameName:
		return 1 + int(from.Scope)
	case !twoHosts || from.Scope != provider.Network:
		return 0
	case sameSubnet && sameName:
		return 4
	case sameSubnet:
		return 3
	case sameName:
		return 2
	}
	return 1
}

// dial returns a connection that is down already if Dial failed at once.
func (s *testPort) dial(local, remote provider.Rail) *testConn {
	e := &testConn{port: s}
	e.conn, e.down = s.inner.Dial(local, remote, e)
	if e.down == nil {
		s.conns = append(s.conns, e)
	}
	return e
}

// connect returns the dialled and the accepted end of a new connection.
func (t *testCase) connect(from, to *testPort) (dialled, accepted *testConn) {
	dialled = from.dial(from.route(to))
	t.drive("Up on one side and Accept on the other", func() bool {
		t.ok(dialled.down, "dialling an open port")
		return dialled.up && len(to.accepted) > 0
	}, from, to)
	accepted, to.accepted = to.accepted[0], to.accepted[1:]
	return dialled, accepted
}

// connection connects two new ports. The accepted end is in the far process.
func (t *testCase) connection() (dialled, accepted *testConn) { return t.connect(t.openPorts()) }

// eachWay runs check on two new connections: from the dialled end to the accepted
// one, and the reverse.
func (t *testCase) eachWay(check func(t *testCase, from, to *testConn)) {
	t.subtest("from the dialled end", func(t *testCase) {
		dialled, accepted := t.connection()
		check(t, dialled, accepted)
	})
	t.subtest("from the accepted end", func(t *testCase) {
		dialled, accepted := t.connection()
		check(t, accepted, dialled)
	})
}
