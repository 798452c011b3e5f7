package multirail

import (
	"math"
	"time"
)

const (
	// MinChunk is the least that is worth a frame and its acknowledgement.
	MinChunk = 16 << 10

	// A chunk is about this much of a lane's time, and a lane keeps this much work
	// queued beyond its round trips: enough to ride out the scheduler, and little
	// enough that a ping behind it is not taken for a failure.
	chunkTime = 500 * time.Microsecond
	queueTime = 8 * time.Millisecond

	maxInFlight, maxLeastWindow = 64 << 20, 8 << 20

	// firstRate, in bytes a second, is assumed until a lane has been measured.
	firstRate = 125e6

	// memory is how long a measurement keeps half of its weight.
	memory = 10 * time.Millisecond

	// A lane that seems too slow to use gets one chunk each time that the others
	// have had this much, in case it has recovered. If the chunk may hold up its
	// message for long, the wait is longer, to cost the others only a few percent.
	retryAfter    = 32 << 20
	retryPatience = 32
)

// A Lane measures how fast one path delivers. The zero value is ready.
type Lane struct {
	// RTT is the path's round trip when it is idle.
	RTT time.Duration

	// Flow says that no ping or small frame waits behind its chunks. So they can be longer,
	// and enough can be in flight to cover the round trips that mend a loss.
	Flow bool

	// Blocked says that the path can take nothing just now.
	Blocked bool

	inFlight   int
	passedOver int

	// A lane that fills its window and then runs dry was held back by a program that
	// is seldom there to refill it, so it is allowed more than its rate would suggest.
	filledAt, leastWindow int

	// The rate is bytes over seconds, both fading with age. Only time spent with
	// bytes in flight counts, so a lane that is given little is not thought slow.
	bytes, seconds float64
	busySince      time.Duration
	measuredAt     time.Duration
}

// rate is the lane's speed in bytes a second.
func (l *Lane) rate() float64 {
	if l.seconds == 0 {
		return firstRate
	}
	return l.bytes / l.seconds
}

// Sent records a chunk given to the path.
func (l *Lane) Sent(now time.Duration, n int) {
	if l.inFlight == 0 {
		l.busySince = now + l.RTT
	}
	if l.filledAt > 0 {
		l.leastWindow /= 2
		if l.inFlight == 0 {
			l.leastWindow = min(2*l.filledAt, maxLeastWindow)
		}
		l.filledAt = 0
	}
	l.inFlight += n
	l.passedOver = 0
}

// Acked records a chunk that arrived.
func (l *Lane) Acked(now time.Duration, n int) {
	if l.seconds == 0 {
		// Start from the assumption, so that one lucky chunk does not open the window wide.
		l.seconds, l.bytes, l.measuredAt = chunkTime.Seconds(), firstRate*chunkTime.Seconds(), now
	}
	fade := max(0.125, float64(memory)/float64(memory+now-l.measuredAt))
	l.bytes = l.bytes*fade + float64(n)
	l.seconds = l.seconds*fade + max(now-l.busySince, time.Microsecond).Seconds()
	l.busySince, l.measuredAt = max(now, l.busySince), now
	l.inFlight -= n
}

// Sibling returns a lane for another flow on the same path, which starts from this one's rate.
func (l *Lane) Sibling() Lane {
	return Lane{Flow: true, seconds: chunkTime.Seconds(), bytes: l.rate() * chunkTime.Seconds(), measuredAt: l.measuredAt}
}

// Slow makes the lane start from the smallest chunks, as it has just failed.
func (l *Lane) Slow() {
	l.seconds, l.bytes, l.filledAt, l.leastWindow = chunkTime.Seconds(), MinChunk/16, 0, 0
}

func (l *Lane) hasRoom() bool {
	trips := 2 * l.RTT
	if l.Flow {
		trips *= 3
	}
	window := l.rate() * (trips + queueTime).Seconds()
	if float64(l.inFlight) >= min(max(window, 2*MinChunk, float64(l.leastWindow)), maxInFlight) {
		l.filledAt = l.inFlight
		return false
	}
	return !l.Blocked
}

func (l *Lane) chunk() int {
	size := int(l.rate() * chunkTime.Seconds())
	if l.Flow {
		size *= 4
	}
	return max(MinChunk, size)
}

// finish is how many seconds from now n more bytes would be acknowledged.
func (l *Lane) finish(n int) float64 { return l.RTT.Seconds() + float64(l.inFlight+n)/l.rate() }

// Assign picks the lane for the next chunk of the backlog, and the chunk's size.
// It returns -1 when the best thing is to wait for a lane to drain.
//
// A lane takes no more than it can deliver by the time that all of them together
// could deliver everything, so a slow one never holds up the end of a message.
func Assign(lanes []*Lane, backlog int) (lane, size int) {
	lane, size = choose(lanes, backlog)
	if lane >= 0 {
		passOver(lanes, size)
	}
	return lane, size
}

func passOver(lanes []*Lane, size int) {
	for _, l := range lanes {
		l.passedOver += size
	}
}

// overdue reports whether the lane has been passed over for long enough to be tried with n bytes,
// given the speed of all the lanes together.
func (l *Lane) overdue(speed float64, n int) bool {
	return float64(l.passedOver) > max(retryAfter, speed*min(1, retryPatience*l.finish(n)))
}

func choose(lanes []*Lane, backlog int) (lane, size int) {
	work, speed := float64(backlog), 0.0
	for _, l := range lanes {
		work, speed = work+l.finish(0)*l.rate(), speed+l.rate()
	}
	lane, earliest, tail := -1, math.Inf(1), min(backlog, MinChunk)
	finisher := 0
	for i, l := range lanes {
		if l.finish(tail) < lanes[finisher].finish(tail) {
			finisher = i
		}
		if !l.hasRoom() {
			continue
		}
		if l.inFlight == 0 && l.overdue(speed, l.chunk()) {
			return i, min(backlog, l.chunk())
		}
		share := int((work/speed - l.finish(0)) * l.rate())
		if share >= MinChunk && l.finish(0) < earliest {
			lane, earliest, size = i, l.finish(0), min(share, l.chunk())
		}
	}
	if lane < 0 && len(lanes) > 0 && lanes[finisher].hasRoom() {
		lane, size = finisher, tail
	}
	if backlog-size < MinChunk {
		size = backlog
	}
	return lane, size
}

// AssignWhole is Assign for a part that is not worth cutting up. It goes to the lane that would
// deliver it first, which may have three such parts at any rate, so that one moves while the next is made ready.
func AssignWhole(lanes []*Lane, size int) (lane int) {
	speed := 0.0
	for _, l := range lanes {
		speed += l.rate()
	}
	for i, l := range lanes {
		if l.inFlight == 0 && (l.seconds == 0 || l.overdue(speed, size)) {
			lane = i
			break
		}
		if l.finish(size) < lanes[lane].finish(size) {
			lane = i
		}
	}
	if l := lanes[lane]; l.Blocked || l.inFlight >= 3*size && !l.hasRoom() {
		return -1
	}
	passOver(lanes, size)
	return lane
}
