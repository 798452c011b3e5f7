package failover

import "time"

// goneGrace lets a reconnection disprove evidence that came from a firewall or
// a proxy, and still ends an exited peer well within a second.
const goneGrace = 300 * time.Millisecond

// A Watchdog decides when a peer is lost. The zero value is ready.
type Watchdog struct {
	cutOff bool
	since  time.Duration
	gone   bool
	goneAt time.Duration
}

// Observe records whether any path reaches the peer's host.
func (w *Watchdog) Observe(now time.Duration, reachable bool) {
	if !reachable && !w.cutOff {
		w.since = now
	}
	w.cutOff = !reachable
}

// Gone records a sign that the peer has exited.
func (w *Watchdog) Gone(now time.Duration) {
	if !w.gone {
		w.gone, w.goneAt = true, now
	}
}

// Alive records that the peer itself has answered.
func (w *Watchdog) Alive() { *w = Watchdog{} }

// SeemsGone reports whether the last sign was one of exit.
func (w *Watchdog) SeemsGone() bool { return w.gone }

// Lost reports whether to give up.
func (w *Watchdog) Lost(now, timeout time.Duration) bool {
	return w.cutOff && (now-w.since >= timeout || w.gone && now-max(w.since, w.goneAt) >= goneGrace)
}

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second // keeps readmission within three seconds
	calmPeriod = 5 * time.Second
)

// Backoff spaces out the chances given to something that keeps failing. The zero
// value is ready.
type Backoff struct {
	delay    time.Duration
	failedAt time.Duration
}

// Fail records a failure and returns how long to wait: nothing after a calm
// period, and then from 20 ms doubling to a second.
func (b *Backoff) Fail(now time.Duration) time.Duration {
	if now-b.failedAt > calmPeriod {
		b.delay = 0
	}
	wait := b.delay
	b.delay, b.failedAt = min(max(2*b.delay, minBackoff), maxBackoff), now
	return wait
}
