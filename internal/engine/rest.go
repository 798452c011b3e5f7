package engine

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/failover"
)

// Pinging an idle peer wakes both processes several times, which a host with hundreds
// of ranks cannot afford. So its paths are nudged, which only the far kernel need
// answer, and looked at once. Pings start if one of them is stuck.

// restPerPeer slows the heartbeats of an endpoint with many idle peers.
const restPerPeer = 250 * time.Millisecond

type rest struct {
	framesAtHeartbeat failover.Seq
	lookAt            time.Duration // zero once the nudges have been looked at
}

func (p *Peer) frames() failover.Seq { return p.outbox.Next() + p.inbox.Next() }

// nextHeartbeat is the same for all of an endpoint's peers, so that it wakes once for them.
func (e *Endpoint) nextHeartbeat(idle bool) time.Duration {
	period := time.Second
	if idle {
		period = max(period, restPerPeer*time.Duration(len(e.peerList)))
	}
	period = min(period, e.config.PeerTimeout/8)
	return (e.now/period + 1) * period
}

func (p *Peer) watchIdle(heartbeat bool) (stuck bool) {
	now := p.e.now
	p.answeredAt = now
	p.watchdog.Observe(now, true)
	switch {
	case heartbeat:
		for _, t := range p.paths {
			t.stuck() // so that the next answer is about the nudge alone
			t.nudge()
		}
		p.lookAt = now + min(nudgeEvery, (p.heartbeatAt-now)/2)
	case p.lookAt != 0 && now >= p.lookAt:
		p.lookAt = 0
		return slices.ContainsFunc(p.paths, (*path).stuck)
	}
	if p.lookAt != 0 {
		p.tickBy(p.lookAt)
	}
	return false
}
