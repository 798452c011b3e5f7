package multirail

import "time"

const (
	// A count of flows is timed for this much busy time, after a quarter as much to settle,
	// and for no fewer round trips and chunks than these.
	trialTime   = 20 * time.Millisecond
	trialTrips  = 8
	trialChunks = 8

	// Twice the flows are worth having if they raise the rate by more than noise does. Half
	// are enough if they lose less than that, with a margin so that the count does not swing.
	worthDoubling, worthHalving = 1.15, 0.95

	// Trials that change nothing come ever more rarely, since each can cost half of the rate.
	firstPause, longestPause = 250 * time.Millisecond, 16 * time.Second

	// flowPatience is how long a trial waits for its connections.
	flowPatience = time.Second
)

// A FlowCount finds how many flows fill one path. A network that caps each flow, loses
// packets, or outruns one core needs many, and any other needs one. It tries twice or half
// as many from time to time, and keeps what is better. The zero value wants one.
type FlowCount struct {
	level, trial int     // the count is two to the power of their sum
	downNext     bool    // which way to try
	base         float64 // the rate before the trial
	triedAt      time.Duration
	pause        time.Duration

	meter meter
}

// Want is how many flows to use now.
func (f *FlowCount) Want() int { return 1 << (f.level + f.trial) }

// Sent records a chunk given to one of the flows.
func (f *FlowCount) Sent(now time.Duration) {
	if !f.meter.busy {
		f.meter.busy, f.meter.since = true, now
	}
}

// Restart forgets the measurement under way, as a flow has come or gone.
func (f *FlowCount) Restart() { f.meter = meter{} }

// A FlowAck describes a path when one of its chunks is acknowledged.
type FlowAck struct {
	Bytes       int
	Busy        bool // more are in flight
	Flows, Most int  // that are in use, and that could be
	RTT         time.Duration
}

// Acked records a chunk that arrived.
func (f *FlowCount) Acked(now time.Duration, ack FlowAck) {
	if ack.Flows != f.Want() {
		f.Restart()
		if f.trial != 0 && now-f.triedAt > flowPatience+trialTrips*ack.RTT {
			f.reject(now)
		}
		return
	}
	rate, measured := f.meter.add(now, ack)
	switch {
	case !measured:
	case f.trial > 0 && rate >= worthDoubling*f.base, f.trial < 0 && rate >= worthHalving*f.base:
		f.level, f.downNext, f.pause = f.level+f.trial, f.trial < 0, 0
		f.try(now, rate, ack.Most)
	case f.trial != 0:
		f.reject(now)
	case now >= f.triedAt+f.pause:
		f.try(now, rate, ack.Most)
	}
}

func (f *FlowCount) try(now time.Duration, rate float64, most int) {
	f.base, f.triedAt, f.trial = rate, now, 0
	switch atMost := 2*f.Want() > most; {
	case f.downNext && f.level > 0:
		f.trial = -1
	case !f.downNext && !atMost:
		f.trial = 1
	default:
		f.reject(now)
	}
	f.Restart()
}

func (f *FlowCount) reject(now time.Duration) {
	f.trial, f.downNext = 0, !f.downNext && f.level > 0
	f.triedAt, f.pause = now, min(max(2*f.pause, firstPause), longestPause)
	f.Restart()
}

// A meter measures a rate over the time in which chunks are in flight.
type meter struct {
	busy, settled  bool
	since, elapsed time.Duration
	bytes, chunks  int
}

func (m *meter) add(now time.Duration, ack FlowAck) (rate float64, measured bool) {
	if m.busy {
		m.elapsed, m.bytes, m.chunks = m.elapsed+now-m.since, m.bytes+ack.Bytes, m.chunks+1
	}
	m.busy, m.since = ack.Busy, now
	period := max(trialTime, trialTrips*ack.RTT)
	switch {
	case !m.settled && m.elapsed >= period/4 && m.chunks >= ack.Flows:
	case m.settled && m.elapsed >= period && m.chunks >= max(trialChunks, 2*ack.Flows):
		rate, measured = float64(m.bytes)/m.elapsed.Seconds(), true
	default:
		return 0, false
	}
	m.settled, m.elapsed, m.bytes, m.chunks = true, 0, 0, 0
	return rate, measured
}
