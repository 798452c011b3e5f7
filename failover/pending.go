package failover

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// dialTimeout allows TCP one retransmission. A new dial then does better than
	// the kernel's own back-off would.
	dialTimeout = 1500 * time.Millisecond

	// A handshake that goes unanswered sends keepalives this often, to learn whether the
	// network or the peer is the cause.
	keepaliveEvery = 250 * time.Millisecond

	// The first probe shows only that the connection was made, and the next that it works.
	probesToTrust = 2
	timeToTrust   = probesToTrust * keepaliveEvery

	// A connection that is held for a stopped peer may be reset by the network. If that keeps
	// happening, another program has the peer's port and is dropping idle connections.
	maxResets = 3

	// An acceptor hangs up on a handshake that was altered, and the network can cut one, so a peer outlasts a few in a row.
	maxHangUps = 3
)

var errNoAnswer = fmt.Errorf("no answer within %v", dialTimeout)

// setup is a connection's progress before it is established.
type setup struct {
	dialled    bool // by us
	reached    bool // the medium completed that
	answered   bool // by the peer's process, and not only its kernel
	startedAt  time.Duration
	goodProbes int // in a row, since the last answer: the far kernel had taken our bytes
}

// Reached says that the medium has completed a dial.
func (k *Connector) Reached(c *Conn) {
	if c.flowOf != nil {
		c.stage = handshaking
		return
	}
	task := k.paths.task
	c.route.Reached(task.Now())
	c.stage, c.setup.reached, c.deadline = handshaking, true, task.Now()+keepaliveEvery
	task.TickBy(c.deadline)
}

// Answered says that the peer's process has answered a dial. It gives the connection its
// id and returns its route, unless a lossless one that crossed it has won.
func (k *Connector) Answered(c *Conn) (*multirail.Route, error) {
	if c.flowOf != nil {
		return c.route, nil
	}
	k.restartIfStopped(c, false)
	c.setup.answered, c.setup.goodProbes, k.resets = true, 0, 0
	if c.Lossless && k.lossless != nil {
		return nil, errs.ErrRetry
	}
	if c.Lossless && k.leads() {
		k.lossless = c
	}
	for c.ID == 0 { // the two sides choose ids of opposite parity
		k.connIDs++
		id := k.connIDs << 1
		if k.leads() {
			id++
		}
		if k.paths.ByID(id) == nil {
			c.ID = id
		}
	}
	return c.route, nil
}

// Accept adds a connection that the peer has dialled and proven, with the id and ends that it gave.
func (k *Connector) Accept(c *Conn, id uint16, local, remote provider.Rail) {
	task := k.paths.task
	// What it dialled may be a well-known address, which is none of our rails.
	if i := slices.IndexFunc(c.Port.rails, func(r provider.Rail) bool { return r.Addr == local.Addr }); i >= 0 && local.Kind != provider.Forwarded {
		local = c.Port.rails[i]
	}
	c.ID, c.route = id, k.plan.Route(c.Port.Name, c.Port.Traits, local, remote)
	c.setup, c.deadline = setup{startedAt: task.Now()}, task.Now()+keepaliveEvery
	k.pending = append(k.pending, c)
	if c.Lossless {
		k.lossless = c
	}
	k.begin()
	task.TickBy(c.deadline)
}

// Establish puts a connection to use once its handshake is over. It may end the conversation instead.
func (k *Connector) Establish(c *Conn, rtt time.Duration) {
	if c.flowOf != nil {
		c.flowOf.establish(c)
		return
	}
	s := k.paths
	now := s.task.Now()
	k.pending, s.Conns = without(k.pending, c), append(s.Conns, c)
	c.stage, c.stream, c.establishedAt, c.health = established, s.stream, now, newHealth(now, rtt)
	c.route.Prove(c.setup.dialled)
	c.local, c.remote = c.Addrs()
	if c.route.Remote.Addr == "" && c.route.Between == multirail.None {
		k.calledFrom = c.remote.Addr()
	}
	c.path = s.history.pathFor(c.route)
	c.Counts = &c.path.Counts
	if !k.connected && !c.Lossless {
		k.warnOfUnpairedPorts()
	}
	k.connected, k.hangUps = true, 0
	if s.monitor.stalled() {
		c.Post(wire.Header{Kind: wire.Stalled}, nil) // ahead of anything large, which would hold it up
		c.flush()
		s.lose(fmt.Sprintf("no data has reached it for %v", s.host.PeerTimeout), errs.ErrOnlySmallFrames)
		return
	}
	if c.Counts.Failovers > 0 {
		c.sendLane.Slow()
	}
	if c.Counts.Failovers > 0 && s.anyWorking && !c.Lossless {
		// A handshake shows only that small frames pass, so it must answer a large ping first.
		c.health.MarkSuspect(now, 0)
		s.monitor.ping(c) // now, so that our answer to the peer's own waits behind it
		s.task.TickSoon()
	}
	if c.Lossless {
		k.lossless = c
		s.stream.rewind() // what other connections hold goes first, since it keeps no copies
	}
	s.monitor.watchdog.Alive()
	s.monitor.heartbeatAt = now
	k.dialSoon()
	wasCutOff := !s.anyWorking
	s.choose()
	for _, other := range s.Conns {
		// There was no way to say so until now, and the peer would retire each new connection in favour of these.
		if wasCutOff && other.health.Suspect() {
			s.tellSuspect(other)
		}
	}
	s.retireRedundant()
}

func (k *Connector) failed(c *Conn, err error) {
	s := k.paths
	k.pending = without(k.pending, c)
	if k.lossless == c {
		k.lossless = nil
	}
	switch {
	case errors.Is(err, errs.ErrRetry) || errors.Is(err, errStuck) || errors.Is(err, errRailGone):
		k.restartIfStopped(c, errors.Is(err, errs.ErrRetry))
	case errors.Is(err, provider.ErrGone) || errors.Is(err, errs.ErrProtocol) || k.resets >= maxResets*len(k.plan.Routes()):
		// Whoever hangs up, or answers with something else, is not a stopped peer.
	case k.restartIfStopped(c, false):
		k.resets++
	}
	c.Port.Log.Debug("connection failed", "peer", s.Name, "route", c.route.String(), "reason", err)
	k.dialSoon()
	switch {
	case !c.setup.dialled:
		// It never heard our welcome, or gave up. It will dial again if it can.
		// If it did hear, it counts on this conversation, so we dial it to learn whether it has left.
		if !k.connected && c.Lossless && errors.Is(err, provider.ErrGone) && !k.dials && len(k.pending) == 0 {
			s.owner.End(errs.Lost(errors.New("it left during the handshake")))
		}
		if k.dials { // our own dial may have failed while this one was pending
			k.giveUpIfHopeless()
		}
	case errors.Is(err, errs.ErrRetry):
		c.route.Postpone(s.task.Now())
	case errors.Is(err, errs.ErrSessionEnded):
		s.exited(err)
	case !k.connected && (errors.Is(err, errs.ErrAuth) || errors.Is(err, errs.ErrPeerClosed)):
		s.owner.End(err)
	case !k.connected && (errors.Is(err, errs.ErrVersion) || errors.Is(err, errs.ErrTooManyPeers)):
		s.owner.End(errs.Lost(err))
	case errors.Is(err, provider.ErrGone) && c.setup.reached && !c.Lossless && k.hangUps < maxHangUps && (!k.connected || !errors.Is(err, errs.ErrOtherEndpoint)):
		k.hangUps++
		c.route.Postpone(s.task.Now())
		s.monitor.watchdog.Reached(s.task.Now())
	default:
		c.route.Fail(s.task.Now(), err)
		k.warnOfUnusedDevice(c.Port, c.route)
		if k.leadsToPeer(c.route) {
			s.noteFailure(err)
		}
		if s.monitor.watchdog.SeemsGone() && k.leadsToPeer(c.route) {
			c.route.RetryBy(s.task.Now() + goneGrace/6) // a back-off must not outlast the grace
		}
		k.giveUpIfHopeless()
	}
}

// leadsToPeer reports whether a refusal on the route is known to come from the peer's host.
func (k *Connector) leadsToPeer(route *multirail.Route) bool {
	return route.Proven() || k.calledFrom.IsValid() && route.Remote.Subnet.Addr() == k.calledFrom
}

func (k *Connector) watchPending() {
	for _, c := range slices.Backward(k.pending) {
		if k.paths.ended {
			return
		}
		if err := k.probe(c); err != nil {
			k.paths.Fail(c, err)
		} else {
			k.paths.task.TickBy(c.deadline)
		}
	}
}

// probe looks at a pending connection if that is due, and says why to give it up.
func (k *Connector) probe(c *Conn) error {
	s := k.paths
	switch now := s.task.Now(); {
	case now < c.deadline:
	case c.stage == dialling:
		return errNoAnswer
	case !c.setup.dialled && s.anyWorking && now-c.setup.startedAt >= s.host.PeerTimeout:
		return errors.New("the handshake was never finished")
	case c.route.Between == multirail.Proxy && now-c.setup.startedAt >= 2*dialTimeout:
		return errProxySilent
	case c.health.StuckFor(now) >= dialTimeout-timeToTrust:
		return errStuck
	default:
		c.health.Probe(now, c.stuck())
		c.setup.goodProbes++
		if c.health.Stuck() && c.setup.goodProbes <= probesToTrust {
			c.setup.goodProbes = 0
		}
		c.keepalive()
		c.deadline = now + keepaliveEvery
	}
	return nil
}

// ProbeLookup is probe for a connection that belongs to no peer. It returns when to call it again.
func (c *Conn) ProbeLookup(now time.Duration) (next time.Duration, err error) {
	if now >= c.deadline {
		c.health.Probe(now, c.stuck())
		c.keepalive()
		c.deadline = now + keepaliveEvery
	}
	if c.health.StuckFor(now) >= dialTimeout {
		err = errStuck
	}
	return c.deadline, err
}

// acceptedByKernel reports whether the peer's kernel has completed a connection that the
// peer has yet to serve, as when it is stopped.
func (k *Connector) acceptedByKernel() bool {
	return slices.ContainsFunc(k.pending, func(c *Conn) bool {
		held := c.setup.goodProbes >= probesToTrust
		switch {
		case c.Lossless:
			return true // its end would be reported
		case c.stage == dialling || c.route.Between == multirail.Proxy || c.prober == nil && !c.route.Proven():
			return false
		case c.route.Proven() && c.setup.dialled:
			return held || !c.health.Stuck()
		}
		return held && k.plausible(c)
	})
}

// plausible reports whether nothing says that another program is at the far end.
func (k *Connector) plausible(c *Conn) bool {
	if c.route.Between == multirail.Proxy {
		return c.setup.answered
	}
	return c.route.Proven() || c.setup.answered || !k.paths.monitor.watchdog.SeemsGone() && !k.plan.Contradicts(c.route)
}

// restartIfStopped starts the wait for the peer afresh, if either side was stopped during
// a handshake, and reports whether it did.
func (k *Connector) restartIfStopped(c *Conn, toldToRetry bool) bool {
	now := k.paths.task.Now()
	waited := now - c.setup.startedAt
	// An acceptor whose welcome cannot get through hangs up sooner than this.
	stuckThere := c.setup.answered && waited < dialTimeout+timeToTrust
	stopped := c.setup.goodProbes >= probesToTrust && !stuckThere && k.plausible(c) || (c.Lossless || toldToRetry) && waited >= timeToTrust
	if stopped {
		k.startedAt = now
		k.paths.monitor.watchdog.Observe(now, true)
	}
	return stopped
}
