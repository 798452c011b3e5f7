package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

const (
	// A dialler whose handshake goes unanswered nudges this often, to learn
	// whether the network or the peer is the cause.
	nudgeEvery = 250 * time.Millisecond

	// The first probe shows only that the connection was made, and the next that it works.
	probesToHold = 2

	// A peer that has said nothing for a while, on any path, is looked at less often.
	quietAfter = 200 * time.Millisecond
	quietTick  = 50 * time.Millisecond
)

var (
	errOvertaken       = errors.New("it stopped answering while other paths did")
	errStuck           = errors.New("the far host acknowledges nothing")
	errPeerSuspect     = errors.New("the peer stopped hearing us on it")
	errOnlySmallFrames = errors.New("small frames pass and large ones do not: check that both hosts and every switch between them have the same MTU")
	errNoAnswer        = fmt.Errorf("no answer within %v", dialTimeout)
)

// A watch is the timers that notice a failed path or a lost peer.
type watch struct {
	watchdog                failover.Watchdog
	streamStall, chunkStall failover.Stall
	heartbeatAt             time.Duration
	answeredAt              time.Duration // when a ping last came back, or there was nothing to wait for
	rest
	overdrawn bool // the outbox is past its limit
}

// tick runs the peer's timers.
func (p *Peer) tick() {
	p.due = multirail.Never
	if p.overdrawn {
		p.expel("it acknowledges nothing")
	}
	for _, t := range slices.Backward(p.greetings) {
		if p.err == nil {
			p.watchGreeting(t)
		}
	}
	if p.reviewDue && p.err == nil {
		p.reviewCancelled()
	}
	if p.ackSent != p.inbox.Next() {
		p.acknowledge()
	}
	if p.err == nil && p.connected && (p.sole == nil || p.sole.stage != established) {
		p.watchPaths()
	}
	if p.err == nil && p.e.now >= p.dialAt {
		p.dial()
	}
	if p.err == nil && !p.connected {
		p.watchConnect()
	}
	if p.err == nil {
		p.tickBy(p.dialAt)
	}
	if p.closing {
		p.flushSoon()
	}
}

func (p *Peer) watchConnect() {
	timeout := p.e.config.PeerTimeout
	if p.e.now < p.startedAt+timeout {
		p.tickBy(p.startedAt + timeout)
		return
	}
	if p.heldByItsHost() {
		p.tickBy(p.e.now + nudgeEvery)
		return
	}
	p.end(p.lossError(fmt.Sprintf("it did not answer within %v", timeout)))
}

func (p *Peer) watchGreeting(t *path) {
	now := p.e.now
	switch {
	case now < t.deadline:
	case t.stage == dialling:
		t.Down(errNoAnswer)
	case !t.greeting.dialled && p.anyWorking && now-t.greeting.sentAt >= p.e.config.PeerTimeout:
		t.Down(errors.New("the handshake was never finished"))
	case t.health.StuckFor(now) >= dialTimeout-2*nudgeEvery:
		t.Down(errStuck)
	default:
		t.health.Probe(now, t.stuck())
		if t.greeting.taken++; t.health.Stuck() && t.greeting.taken <= probesToHold {
			t.greeting.taken = 0
		}
		t.nudge()
		t.deadline = now + nudgeEvery
	}
	if t.stage != closed {
		p.tickBy(t.deadline)
	}
}

func (t *path) stuck() bool { return t.prober != nil && t.prober.Stuck() }

func (t *path) nudge() {
	if !t.blocked {
		t.post(wire.Header{Kind: wire.Nudge}, nil)
	}
}

// watchPaths pings, judges each path by the answers, and judges the peer by all of them.
func (p *Peer) watchPaths() {
	e := p.e
	heartbeat := e.now >= p.heartbeatAt
	idle := p.frames() == p.framesAtHeartbeat
	if heartbeat {
		p.framesAtHeartbeat, p.heartbeatAt = p.frames(), e.nextHeartbeat(idle)
	}
	p.tickBy(p.heartbeatAt)

	// Pings mean something only in comparison, so a worry about one path is a
	// reason to ping them all.
	busy := p.outbox.Len() > 0 || p.inbound.Len() > 0
	worried := p.lagging() || len(p.paths) > 1 && p.inbound.Len() > 0 || p.watchdog.SeemsGone()
	for _, t := range p.paths {
		worried = worried || t.health.Pinging() || t.health.Suspect() || len(t.inFlight) > 0
		idle = idle && !t.retiring && (t.prober != nil || t.lossless)
	}
	if idle && !busy && !worried && len(p.paths) > 0 {
		if worried = p.watchIdle(heartbeat); !worried {
			return
		}
	}
	for _, t := range slices.Backward(p.paths) {
		if p.err == nil {
			p.watchPath(t, worried, heartbeat)
		}
	}
	if p.err != nil {
		return
	}
	if heartbeat {
		p.selectPaths() // round trips may have changed
	}
	p.watchLife()
	switch {
	case p.err != nil:
	case !worried && len(p.paths) > 0:
		if p.answeredAt = e.now; busy || heartbeat {
			p.tickSoon()
		}
	case e.now-p.answeredAt < quietAfter:
		p.tickSoon()
	default:
		p.tickBy(e.now + quietTick)
	}
}

func (p *Peer) watchPath(t *path, worried, heartbeat bool) {
	now, h := p.e.now, &t.health
	if h.Pinging() {
		h.Probe(now, t.stuck())
	}
	switch {
	case t.retiring && now >= t.deadline:
		t.Down(errRetired)
		return
	case t.retiring:
		p.tickBy(t.deadline)
	case p.anyWorking && (h.Condemned(now) || h.Suspect() && t.reads > 0):
		// Only closing it makes the buffers of its direct reads safe to fill another way.
		t.Down(t.link.err)
		return
	case h.Failing(now) && h.Stuck():
		p.suspect(t, errStuck, true)
	case h.Failing(now):
		p.suspect(t, errOvertaken, true)
	case h.Readmit(now):
		p.selectPaths()
		p.retireRedundant()
	}
	if (worried || heartbeat) && h.Ping(now) {
		t.post(wire.Header{Kind: wire.Ping}, nil)
	} else if heartbeat {
		t.nudge() // the ping was acknowledged long ago, and tells nothing now
	}
}

func (t *path) onPong() {
	p, e := t.peer, t.e
	if !t.health.Pinging() {
		return
	}
	e.readClock()
	t.health.Pong(e.now)
	for _, other := range p.paths {
		if other != t {
			other.health.Overtake(e.now, &t.health)
		}
	}
	p.watchdog.Alive()
	p.answeredAt = e.now
	if t.health.Suspect() || p.due > e.now+failover.Tick && p.due <= e.now+quietTick {
		p.tickSoon()
	}
}

// suspect moves traffic off a path, and tells the other side to unless it told us.
func (p *Peer) suspect(t *path, reason error, tell bool) {
	holdDown := t.link.strikes.Fail(p.e.now)
	if !t.health.Suspect() {
		t.link.fail(reason)
	}
	t.health.Shun(p.e.now, holdDown)
	t.lane.Slow()
	p.selectPaths()
	p.dialSoon()
	if tell {
		p.warnOff(t)
	}
}

func (p *Peer) warnOff(t *path) {
	if p.anyWorking {
		p.primary.post(wire.Header{Kind: wire.Suspect, Path: t.id}, nil)
	}
}

func (p *Peer) onSuspect(id uint16) {
	if t := p.pathByID(id); t != nil && t.working() && !t.lossless {
		p.suspect(t, errPeerSuspect, false)
	}
}
