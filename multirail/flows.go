package multirail

import "time"

const (
	// A count of flows is timed for this much busy time, after a quarter as much to settle,
	// and for no fewer round trips and chunks than these.
	trialTime   = 20 * time.Millisecond
	trialTrips  = 8
	trialChunks = 8

	// Twice the flows are worth having if they raise the rate at all clearly, and half are enough
	// if they lose next to nothing. Noise can do more than either in one period, so a trial lasts
	// for several unless its result is plain.
	worthDoubling, worthHalving = 1.1, 0.97
	plainGain, plainLoss        = 1.6, 0.6
	trialPeriods                = 6

	// Trials that change nothing come ever more rarely, since each can cost half of the rate.
	firstPause, longestPause = 250 * time.Millisecond, 16 * time.Second

	// flowPatience is how long a trial waits for its connections.
	flowPatience = time.Second
)

// A FlowCount finds how many flows fill one path. A network that caps each flow, loses
// packets, or outruns one core needs many, and any other needs one. It tries twice or half
// as many from time to time, and keeps what is better. The zero value wants one.
type FlowCount struct {
	level, trial int  // the count is two to the power of their sum
	downNext     bool // which way to try
	frugal       bool
	base         float64 // the rate before the trial
	triedAt      time.Duration
	pause        time.Duration

	meter   meter
	rate    float64 // over the latest periods at this count
	periods int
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

	// Frugal says that others wait for small answers meanwhile. A flow that adds little is then
	// not worth the core that it keeps from them.
	Frugal bool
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
	if !measured {
		return
	}
	f.periods++
	f.rate += (rate - f.rate) / float64(min(f.periods, trialPeriods))
	doubling, halving := worthDoubling, worthHalving
	if ack.Frugal {
		doubling, halving = plainGain, 1/plainGain
	}
	if ack.Frugal != f.frugal && f.trial == 0 {
		f.frugal, f.downNext, f.pause = ack.Frugal, ack.Frugal && f.level > 0, 0
	}
	switch gain := f.rate / f.base; {
	case f.trial == 0 && now >= f.triedAt+f.pause:
		f.try(now, ack.Most)
	case f.trial == 0, f.periods < trialPeriods && gain > plainLoss && gain < plainGain:
	case f.trial > 0 && gain >= doubling, f.trial < 0 && gain >= halving:
		f.level, f.downNext, f.pause, f.trial = f.level+f.trial, f.trial < 0, 0, 0
		f.try(now, ack.Most)
	default:
		f.reject(now)
	}
}

func (f *FlowCount) try(now time.Duration, most int) {
	f.base, f.triedAt, f.periods = f.rate, now, 0
	switch {
	case f.downNext && f.level > 0:
		f.trial = -1
	case !f.downNext && 2*f.Want() <= most:
		f.trial = 1
	default:
		f.reject(now)
	}
	f.Restart()
}

func (f *FlowCount) reject(now time.Duration) {
	f.trial, f.periods, f.downNext = 0, 0, !f.downNext && f.level > 0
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
