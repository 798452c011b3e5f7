package fabrictest

import (
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A station stands in for the engine. It drives one Port exactly as the contract
// allows, and fails the trial at any call that the contract forbids.
type station struct {
	t        *trial
	port     provider.Port
	traits   provider.Traits
	ends     []*end
	accepted []*end     // not yet taken by a rule
	onAccept func(*end) // runs inside Accept
	landing  *landing   // the latest answer to Landing, while it holds
	closed   bool

	polling atomic.Bool
	calls   int // from the provider, during this Poll

	railChanges int

	// A sleepy station polls only when the provider has said that there is work.
	sleepy, asleep bool
	armed          bool // at least once, so fd is known
	fd             int

	mu   sync.Mutex // guards bell, which Wake may ring after it is closed
	bell int        // an eventfd
}

// station opens a port with Options.Rails set to rails.
func (t *trial) station(rails ...string) *station {
	s, err := t.tryStation(t.node, rails)
	t.ok(err, "Open")
	return s
}

func (t *trial) tryStation(node provider.ID, rails []string) (*station, error) {
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	t.ok(err, "eventfd")
	s := &station{t: t, bell: bell, fd: -1}
	t.cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		_ = unix.Close(s.bell) // it holds no data
		s.bell = -1
	})
	options := provider.Options{Node: node, Log: slog.New(slog.DiscardHandler), Rails: rails}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	if s.port, err = t.provider.Open(s, options); err != nil {
		return nil, err
	}
	s.traits = s.port.Traits()
	t.cleanup(s.close)
	return s, nil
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

func (s *station) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = unix.Write(s.bell, binary.NativeEndian.AppendUint64(nil, 1)) // fails only once closed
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
	var count [8]byte
	_, _ = unix.Read(s.bell, count[:]) // fails only if it was not rung
	s.poll(true)
	s.arm()
	return true
}

// roused waits for any of the stations to be woken, and says whether one was.
func roused(limit time.Duration, stations ...*station) bool {
	var fds []unix.PollFd
	for _, s := range stations {
		fds = append(fds, unix.PollFd{Fd: int32(s.bell), Events: unix.POLLIN}, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN})
	}
	timeout := unix.NsecToTimespec(limit.Nanoseconds())
	ready, _ := unix.Ppoll(fds, &timeout, nil) // a signal only cuts the wait short
	return ready > 0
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
	return s.t.route(s.port.Rails(), other.port.Rails())
}

// route picks the pair of rails that is surest to work: the same device on both
// sides, and the one that reaches least far.
func (t *trial) route(ours, theirs []provider.Rail) (local, remote provider.Rail) {
	ours = slices.Clone(ours)
	slices.SortStableFunc(ours, func(a, b provider.Rail) int { return int(b.Scope) - int(a.Scope) })
	for _, local := range ours {
		for _, remote := range theirs {
			if local.Device == remote.Device && local.Scope == remote.Scope && local.Subnet.Masked() == remote.Subnet.Masked() {
				return local, remote
			}
		}
	}
	t.failf("two ports of this process have no rail in common: %+v and %+v", ours, theirs)
	return local, remote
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

// connection connects two new stations.
func (t *trial) connection() (dialled, accepted *end) { return t.connect(t.station(), t.station()) }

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
