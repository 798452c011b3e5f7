package failover

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// A peer that has said nothing for a while, on any connection, is looked at less often.
	quietAfter = 200 * time.Millisecond
	quietTick  = 50 * time.Millisecond

	// idlePerPeer slows the heartbeats of an endpoint with many idle peers.
	idlePerPeer = 250 * time.Millisecond

	// Heartbeats this far apart are left to a medium that can make them.
	leastDelegated = 2 * time.Second
)

var (
	errOvertaken   = errors.New("it stopped answering while other paths did")
	errStuck       = errors.New("the far host acknowledges nothing")
	errPeerSuspect = errors.New("the peer stopped hearing us on it")
)

// A monitor pings the established connections, judges each by the answers, and judges
// the peer by all of them.
type monitor struct {
	paths *Paths

	watchdog       watchdog
	frames, chunks stall

	heartbeatAt       time.Duration
	askedPeriod       time.Duration // by the peer, between idle heartbeats
	framesAtHeartbeat Seq
	answeredAt        time.Duration // when a ping last came back, or there was nothing to wait for
	probeAt           time.Duration // when to see whether the keepalives got through; zero once seen

	// These are for a peer behind a proxy.
	received Seq
	heardAt  time.Duration
}

func (m *monitor) tick() {
	s := m.paths
	now, frames := s.task.Now(), s.stream.Next()+s.stream.Received()
	heartbeat, idle := now >= m.heartbeatAt, frames == m.framesAtHeartbeat
	if heartbeat {
		m.framesAtHeartbeat, m.heartbeatAt = frames, m.nextHeartbeat(idle)
	}
	s.task.TickBy(m.heartbeatAt)

	// Pings mean something only in comparison, so a doubt about one connection is a
	// reason to ping them all.
	incoming, _ := s.owner.Transfers()
	busy := s.stream.Kept() > 0 || incoming > 0
	doubt := s.stream.lagging() || len(s.Conns) > 1 && incoming > 0 || m.watchdog.SeemsGone()
	for _, c := range s.Conns {
		doubt = doubt || c.health.Pinging() || c.health.Suspect() || c.sendingChunks()
		idle = idle && !c.retiring && (c.prober != nil && !c.proxied || c.Lossless)
	}
	if idle && !busy && !doubt && len(s.Conns) > 0 {
		doubt = m.watchIdle(heartbeat)
		if !doubt {
			return
		}
	}
	for _, c := range slices.Backward(s.Conns) {
		m.watch(c, doubt, heartbeat)
		if s.ended {
			return
		}
	}
	if heartbeat {
		s.choose() // round trips may have changed
	}
	m.watchPeer()
	switch {
	case s.ended:
	case !doubt && len(s.Conns) > 0:
		m.answeredAt = now
		if busy || heartbeat {
			s.task.TickSoon()
		}
	case now-m.answeredAt < quietAfter:
		s.task.TickSoon()
	default:
		s.task.TickBy(now + quietTick)
	}
}

// nextHeartbeat is the same for all of an endpoint's peers, so that it wakes once for them.
func (m *monitor) nextHeartbeat(idle bool) time.Duration {
	period := m.period(idle)
	return (m.paths.task.Now()/period + 1) * period
}

func (m *monitor) period(idle bool) time.Duration {
	host, period := m.paths.host, time.Second
	if idle {
		period = max(period, idlePerPeer*time.Duration(host.Peers), m.askedPeriod)
	}
	return min(period, host.PeerTimeout/8)
}

// watchIdle sends keepalives, which only the far kernel need answer, and reports whether
// one is stuck. A ping would wake both processes several times, which a host with
// hundreds of ranks cannot afford.
func (m *monitor) watchIdle(heartbeat bool) (stuck bool) {
	s := m.paths
	now := s.task.Now()
	m.answeredAt = now
	m.watchdog.Observe(now, true)
	switch {
	case heartbeat:
		for _, c := range s.Conns {
			wasStuck := c.stuck() // so that the next answer is about the keepalive alone
			if c.delegateKeepalives(m.period(true)) && !wasStuck {
				continue
			}
			c.keepalive()
			m.probeAt = now + min(keepaliveEvery, (m.heartbeatAt-now)/2)
		}
	case m.probeAt != 0 && now >= m.probeAt:
		m.probeAt = 0
		return slices.ContainsFunc(s.Conns, (*Conn).stuck)
	}
	if m.probeAt != 0 {
		s.task.TickBy(m.probeAt)
	}
	return false
}

// pingPadding outgrows a jumbo frame, so that a path that drops large packets stays suspect.
var pingPadding [10 << 10]byte

func (m *monitor) ping(c *Conn) {
	var padding []byte
	if c.health.Suspect() && m.paths.anyWorking {
		padding = pingPadding[:min(len(pingPadding), c.Port.Traits.MaxBody)]
	}
	c.health.Ping(m.paths.task.Now())
	c.Post(wire.Header{Kind: wire.Ping}, padding)
}

func (m *monitor) watch(c *Conn, doubt, heartbeat bool) {
	s, h := m.paths, &c.health
	now := s.task.Now()
	if h.Pinging() {
		h.Probe(now, c.stuck() || m.proxySilent(c))
	}
	switch {
	case c.retiring && now >= c.deadline:
		s.Fail(c, errRetired)
		return
	case c.retiring:
		s.task.TickBy(c.deadline)
	case s.anyWorking && (h.Dead(now) || h.Suspect() && c.Copies > 0) && h.SilentFor(now) >= c.Port.Traits.ResendTime:
		// Only closing it makes the buffers of its direct copies safe to fill another way.
		s.Fail(c, c.path.err)
		return
	case h.Failing(now):
		reason := errOvertaken
		if h.Stuck() {
			reason = c.whyStuck()
		}
		m.suspect(c, reason)
		s.tellSuspect(c)
	case h.Recovered(now):
		h.Readmit()
		s.choose()
		s.retireRedundant()
	}
	if (doubt || heartbeat) && !h.Pinging() {
		m.ping(c)
	} else if heartbeat {
		c.keepalive() // the ping was acknowledged long ago, and tells nothing now
	}
}

func (m *monitor) watchPeer() {
	s := m.paths
	now, timeout := s.task.Now(), s.host.PeerTimeout
	m.watchdog.Observe(now, slices.ContainsFunc(s.Conns, m.reaches))
	switch {
	case !m.watchdog.Lost(now, timeout) || s.Connector.acceptedByKernel():
	case m.watchdog.SeemsGone():
		s.lose("it has exited", s.routeErrors())
	default:
		s.lose(fmt.Sprintf("no path has reached it for %v", timeout), s.routeErrors())
	}
}

// reaches reports whether a connection seems to reach the peer's host. One whose medium is slow
// to give up must answer a ping to count against a sign of exit.
func (m *monitor) reaches(c *Conn) bool {
	unsure := c.Port.Traits.ResendTime > 0 && c.health.Pinging() && m.watchdog.SeemsGone()
	return !c.health.Stuck() && !unsure
}

// stalled reports whether connections keep being made, and keep failing with the same data.
func (m *monitor) stalled() bool {
	if _, outgoing := m.paths.owner.Transfers(); outgoing == 0 {
		m.chunks.Progress() // nothing waits any more
	}
	timeout := m.paths.host.PeerTimeout
	return m.frames.Exceeds(timeout) || m.chunks.Exceeds(timeout)
}

func (m *monitor) onPong(c *Conn) {
	if !c.health.Pinging() {
		return
	}
	task := m.paths.task
	now := task.ExactNow()
	c.health.Pong(now)
	for other := range m.paths.AllConns {
		if other != c {
			other.health.Overtake(now, &c.health)
		}
	}
	m.watchdog.Alive()
	m.answeredAt = now
	if c.health.Suspect() || task.Due > now+schedule.Tick && task.Due <= now+quietTick {
		task.TickSoon()
	}
}

func (m *monitor) onSuspect(c *Conn) {
	if c != nil && c.Working() && !c.Lossless {
		m.suspect(c, errPeerSuspect)
	}
}

// suspect moves traffic off a connection.
func (m *monitor) suspect(c *Conn, reason error) {
	now := m.paths.task.Now()
	if !c.health.Suspect() {
		c.path.fail(reason)
	}
	c.health.MarkSuspect(now, c.path.holdDown.Fail(now))
	c.sendLane.Slow()
	m.paths.choose()
	m.paths.Connector.dialSoon()
}
