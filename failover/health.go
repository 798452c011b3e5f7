package failover

import "time"

const (
	// Tick is how often a peer with work in flight should be looked at.
	Tick = 5 * time.Millisecond

	// A path is suspect once others have been answering for this long, or for
	// four of its round trips, while it has not.
	minPatience = 50 * time.Millisecond

	// A path is suspect, even with none to compare it to, once the far kernel has
	// acknowledged nothing for this long. It allows for one TCP retransmission.
	stuckPatience = 500 * time.Millisecond

	// A suspect path that stays silent for this long is not worth keeping.
	condemnAfter = time.Second

	// rttMemory is how long a short round trip is remembered, at the least.
	rttMemory = 2 * time.Second
)

// Health judges one path by pings, of which one is out at a time.
//
// Silence alone proves nothing, as the peer may be busy or stopped. What counts
// against a path is being overtaken: its ping goes unanswered while later ones
// on other paths come back. That catches loss in either direction, and a path
// that merely crawls.
type Health struct {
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

// NewHealth starts from a round trip measured some other way.
func NewHealth(now, rtt time.Duration) Health {
	return Health{rtt: rtt, nextRTT: rtt, rttSince: now}
}

// RTT is the shortest recent round trip.
func (h *Health) RTT() time.Duration { return h.rtt }

// Ping reports whether a ping should be sent, and assumes that it is.
func (h *Health) Ping(now time.Duration) bool {
	if h.pinging {
		return false
	}
	h.pinging, h.pingedAt = true, now
	return true
}

// Pinging reports whether a ping is unanswered.
func (h *Health) Pinging() bool { return h.pinging }

// Pong records the answer. Pass it on to the peer's other paths with Overtake.
func (h *Health) Pong(now time.Duration) {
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

// Overtake records that another path has just had its pong.
func (h *Health) Overtake(now time.Duration, by *Health) {
	if !h.pinging || by.pingedAt < h.pingedAt {
		return
	}
	if h.overtaken {
		// A long gap between pongs is the peer pausing, which is not this path's fault.
		h.behind += min(now-h.overtakenAt, minPatience/2+by.rtt)
	}
	h.overtaken, h.overtakenAt = true, now
}

// Probe records whether the medium is stuck with data that the far kernel or NIC
// has not acknowledged.
func (h *Health) Probe(now time.Duration, stuck bool) {
	if stuck && !h.stuck {
		h.stuckSince = now
	}
	h.stuck = stuck
}

// Stuck is what Probe was last told, unless a pong has come since.
func (h *Health) Stuck() bool { return h.stuck }

// StuckFor is how long the path has been stuck.
func (h *Health) StuckFor(now time.Duration) time.Duration {
	if !h.stuck {
		return 0
	}
	return now - h.stuckSince
}

// Failing reports whether the evidence says to Shun the path.
func (h *Health) Failing(now time.Duration) bool {
	if h.suspect && !h.answered {
		return false
	}
	return h.behind >= max(minPatience, 4*h.rtt) || h.StuckFor(now) >= max(stuckPatience, 8*h.rtt)
}

// Shun makes the path suspect until it has answered a ping, and for holdDown after.
func (h *Health) Shun(now, holdDown time.Duration) {
	h.suspect, h.answered, h.suspectedAt, h.holdDown = true, false, now, holdDown
}

// Suspect reports whether traffic should avoid the path.
func (h *Health) Suspect() bool { return h.suspect }

// Readmit ends the suspicion if it has run its course, and reports whether it did.
func (h *Health) Readmit(now time.Duration) bool {
	if !h.suspect || !h.answered || now < h.suspectedAt {
		return false
	}
	h.suspect = false
	return true
}

// Condemned reports whether a fresh connection is a better hope than this one.
func (h *Health) Condemned(now time.Duration) bool {
	return h.suspect && !h.answered && now-h.suspectedAt >= max(condemnAfter, 8*h.rtt)
}
