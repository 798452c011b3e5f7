package fabrictest

import (
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A station stands in for the engine. It drives one Port exactly as the contract
// allows, and fails the trial at any call that the contract forbids.
type station struct {
	place    // of the Port
	port     provider.Port
	traits   provider.Traits
	ends     []*end
	accepted []*end     // not yet taken by a rule
	onAccept func(*end) // runs inside Accept
	lander
	closed bool

	polling atomic.Bool
	calls   int // from the provider, during this Poll

	railChanges int

	// A sleepy station polls only when the provider has said that there is work.
	sleepy, asleep bool
	armed          bool // at least once, so fd is known
	fd             int
	bell           handle[*bell]
}

// station opens a port in this process, with Options.Rails set to rails.
func (t *trial) station(rails ...string) *station {
	s, err := t.near().tryStation(t.node, rails)
	t.ok(err, "Open")
	return s
}

func (t *trial) farStation() *station {
	s, err := t.far().tryStation(t.node, nil)
	t.ok(err, "Open")
	return s
}

// stations opens a port in each process.
func (t *trial) stations() (near, far *station) { return t.station(), t.farStation() }

func (p place) tryStation(node provider.ID, rails []string) (_ *station, err error) {
	t := p.t
	s := &station{place: p, bell: hangBell.on(p.itself(), none{}).at(p), fd: -1}
	t.cleanup(func() { closeBell.on(s.bell, none{}) })
	options := provider.Options{Node: node, Log: slog.New(slog.DiscardHandler), Rails: rails}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	if p.remote {
		t.crossed.Store(true)
		s.port, err = s.openFar(options)
	} else {
		s.port, err = t.provider.Open(stationHost{s, s.bell.here()}, options)
	}
	if err != nil {
		return nil, err
	}
	s.traits = s.port.Traits()
	t.cleanup(s.close)
	return s, nil
}

type stationHost struct {
	*station
	*bell
}

func (s *station) close() {
	if s.closed {
		return
	}
	s.closed = true
	for _, e := range s.ends {
		e.close()
	}
	s.t.ok(s.port.Close(), "Port.Close")
}

// called notes a call from the provider, and says whether it came at a legal time.
// If not, it may be on any goroutine, and the caller must touch nothing.
func (s *station) called(method string) bool {
	if !s.polling.Load() {
		s.t.flagf("%s was called outside Poll", method)
		return false
	}
	s.calls++
	s.expireLanding()
	return true
}

func (s *station) Accept(conn provider.Conn) provider.Sink {
	e := &end{station: s, conn: conn, up: true}
	if s.called("Accept") {
		s.ends, s.accepted = append(s.ends, e), append(s.accepted, e)
		if s.onAccept != nil {
			s.onAccept(e)
		}
	}
	return e
}

func (s *station) RailsChanged() {
	if s.called("RailsChanged") {
		s.railChanges++
	}
}

func (s *station) poll(thorough bool) (busy bool) {
	s.calls, s.asleep = 0, false
	s.polling.Store(true)
	busy = s.port.Poll(thorough)
	s.polling.Store(false)
	s.expireLanding()
	s.t.require(busy || s.calls == 0, "Poll reported events, yet said that it was not busy")
	return busy
}

func (s *station) arm() {
	fd, idle := s.port.Arm()
	if idle {
		s.t.require(!s.armed || fd == s.fd, "Arm gave descriptor %d, and then %d", s.fd, fd)
		s.armed, s.fd = true, fd
	}
	s.asleep = idle
}

// step gives the port a turn, and says whether it may want another at once.
func (s *station) step() bool {
	if !s.sleepy {
		return s.poll(false) || s.poll(true)
	}
	if s.asleep && !roused(0, s) {
		return false
	}
	hushBell.on(s.bell, none{})
	s.poll(true)
	s.arm()
	return true
}

// drive polls the stations until something holds.
func (t *trial) drive(what string, holds func() bool, stations ...*station) {
	for !holds() {
		t.inTime(what)
		busy := false
		for _, s := range stations {
			busy = s.step() || busy
		}
		switch {
		case busy:
		case stations[0].sleepy:
			roused(10*time.Millisecond, stations...)
		default:
			time.Sleep(50 * time.Microsecond)
		}
	}
	t.exitIfDecided()
}

// linger polls for a moment, to give a forbidden event the chance to happen.
func (t *trial) linger(stations ...*station) {
	turns := 0
	t.drive("a few polls", func() bool { turns++; return turns > 10 }, stations...)
}

func (s *station) route(other *station) (local, remote provider.Rail) {
	return s.routeTo(other.place, other.port.Rails())
}

// routeTo picks the pair of rails that is surest to work. Within a host, that is the
// same device on both sides, and the one that reaches least far. Between hosts it is
// one subnet, or else one name.
func (s *station) routeTo(there place, theirs []provider.Rail) (local, remote provider.Rail) {
	ours, apart := s.port.Rails(), s.t.apart && there.remote != s.remote
	best := 0
	for _, from := range ours {
		for _, to := range theirs {
			if fit := railFit(from, to, apart); fit > best {
				best, local, remote = fit, from, to
			}
		}
	}
	s.t.require(best > 0, "two ports have no rail in common: %+v and %+v", ours, theirs)
	return local, remote
}

// railFit is zero for rails that cannot pair.
func railFit(from, to provider.Rail, apart bool) (fit int) {
	sameSubnet, sameName := from.Subnet.Masked() == to.Subnet.Masked(), from.Device == to.Device
	switch {
	case from.Scope != to.Scope || from.Subnet.Addr().BitLen() != to.Subnet.Addr().BitLen():
		return 0
	case !apart && sameSubnet && sameName:
		return 1 + int(from.Scope)
	case !apart || from.Scope != provider.Network:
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

// dial returns an end that is down already if Dial failed at once.
func (s *station) dial(local, remote provider.Rail) *end {
	e := &end{station: s}
	if e.conn, e.down = s.port.Dial(local, remote, e); e.down == nil {
		s.ends = append(s.ends, e)
	}
	return e
}

// connect returns the dialled and the accepted end of a new connection.
func (t *trial) connect(from, to *station) (dialled, accepted *end) {
	dialled = from.dial(from.route(to))
	t.drive("Up on one side and Accept on the other", func() bool {
		t.ok(dialled.down, "dialling an open port")
		return dialled.up && len(to.accepted) > 0
	}, from, to)
	accepted, to.accepted = to.accepted[0], to.accepted[1:]
	return dialled, accepted
}

// connection connects two new stations. The accepted end is in the far process.
func (t *trial) connection() (dialled, accepted *end) { return t.connect(t.stations()) }

// eachWay runs check on two new connections: from the dialled end to the accepted
// one, and the reverse.
func (t *trial) eachWay(check func(t *trial, from, to *end)) {
	t.part("from the dialled end", func(t *trial) {
		dialled, accepted := t.connection()
		check(t, dialled, accepted)
	})
	t.exitIfDecided()
	t.part("from the accepted end", func(t *trial) {
		dialled, accepted := t.connection()
		check(t, accepted, dialled)
	})
}
