package failover

import "time"

const (
	// A connection is suspect once others have been answering for this long, or for
	// four of its round trips, while it has not.
	minPatience = 50 * time.Millisecond

	// A connection is suspect, even with none to compare it to, once the far kernel has
	// acknowledged nothing for this long. It allows for one TCP retransmission.
	stuckPatience = 500 * time.Millisecond

	// A suspect connection that stays silent for this long is not worth keeping.
	deadAfter = time.Second

	// rttMemory is how long a short round trip is remembered, at the least.
	rttMemory = 2 * time.Second
)

// health judges one connection by pings, of which one is out at a time.
//
// Silence alone proves nothing, as the peer may be busy or stopped. What counts
// against a connection is being overtaken: its ping goes unanswered while later ones
// on other connections come back. That catches loss in either direction, and a connection
// that merely crawls.
type health struct {
	pinging  bool
	pingedAt time.Duration

	overtaken   bool
	overtakenAt time.Duration
	behind      time.Duration

	stuck      bool
	stuckSince time.Duration

	suspect     bool
	answered    bool          // since it became suspect
	suspectedAt time.Duration // or, once answered, when it may return
	holdDown    time.Duration

	rtt, nextRTT time.Duration // the least in the last period and this; in this alone
	rttSince     time.Duration
}

// newHealth starts from a round trip measured some other way.
func newHealth(now, rtt time.Duration) health {
	return health{rtt: rtt, nextRTT: rtt, rttSince: now}
}

// RTT is the shortest recent round trip.
func (h *health) RTT() time.Duration { return h.rtt }

// Ping records that one has been sent, while no other was out.
func (h *health) Ping(now time.Duration) { h.pinging, h.pingedAt = true, now }

// Pinging reports whether a ping is unanswered.
func (h *health) Pinging() bool { return h.pinging }

// Pong records the answer. Pass it on to the peer's other connections with Overtake.
func (h *health) Pong(now time.Duration) {
	if !h.pinging {
		return
	}
	h.pinging, h.overtaken, h.behind, h.stuck = false, false, 0, false
	sample := now - h.pingedAt
	if now-h.rttSince > rttMemory {
		h.rtt, h.nextRTT, h.rttSince = h.nextRTT, sample, now
	}
	h.rtt, h.nextRTT = min(h.rtt, sample), min(h.nextRTT, sample)
	if h.suspect && !h.answered {
		h.answered, h.suspectedAt = true, now+h.holdDown
	}
}

// Overtake records that another connection has just had its pong.
func (h *health) Overtake(now time.Duration, by *health) {
	if !h.pinging || by.pingedAt < h.pingedAt {
		return
	}
	if h.overtaken {
		// A long gap between pongs is the peer pausing, which is not this connection's fault.
		h.behind += min(now-h.overtakenAt, minPatience/2+by.rtt)
	}
	h.overtaken, h.overtakenAt = true, now
}

// Probe records whether the medium is stuck with data that the far kernel or NIC
// has not acknowledged.
func (h *health) Probe(now time.Duration, stuck bool) {
	if stuck && !h.stuck {
		h.stuckSince = now
	}
	h.stuck = stuck
}

// Stuck is what Probe was last told, unless a pong has come since.
func (h *health) Stuck() bool { return h.stuck }

// StuckFor is how long the connection has been stuck.
func (h *health) StuckFor(now time.Duration) time.Duration {
	if !h.stuck {
		return 0
	}
	return now - h.stuckSince
}

// Failing reports whether the evidence says that the connection is suspect.
func (h *health) Failing(now time.Duration) bool {
	if h.suspect && !h.answered {
		return false
	}
	return h.behind >= max(minPatience, 4*h.rtt) || h.StuckFor(now) >= max(stuckPatience, 8*h.rtt)
}

// MarkSuspect makes the connection suspect until it has answered a ping, and for holdDown after.
func (h *health) MarkSuspect(now, holdDown time.Duration) {
	h.suspect, h.answered, h.suspectedAt, h.holdDown = true, false, now, holdDown
}

// Suspect reports whether traffic should avoid the connection.
func (h *health) Suspect() bool { return h.suspect }

// Recovered reports whether the suspicion has run its course.
func (h *health) Recovered(now time.Duration) bool {
	return h.suspect && h.answered && now >= h.suspectedAt
}

// Readmit ends the suspicion.
func (h *health) Readmit() { h.suspect = false }

// Dead reports whether a fresh connection is a better hope than this one.
func (h *health) Dead(now time.Duration) bool {
	return h.SilentFor(now) >= max(deadAfter, 8*h.rtt)
}

// SilentFor is how long it has been suspect with no answer.
func (h *health) SilentFor(now time.Duration) time.Duration {
	if !h.suspect || h.answered {
		return 0
	}
	return now - h.suspectedAt
}
