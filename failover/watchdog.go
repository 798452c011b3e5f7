package failover

import "time"

// goneGrace lets a reconnection disprove evidence that came from a firewall or
// a proxy, and still ends an exited peer well within a second.
const goneGrace = 300 * time.Millisecond

// A watchdog decides when a peer is lost. The zero value is ready.
type watchdog struct {
	cutOff bool
	since  time.Duration
	gone   bool
	goneAt time.Duration
}

// Observe records whether any connection reaches the peer's host.
func (w *watchdog) Observe(now time.Duration, reachable bool) {
	if !reachable && !w.cutOff {
		w.since = now
	}
	w.cutOff = !reachable
}

// Gone records a sign that the peer has exited.
func (w *watchdog) Gone(now time.Duration) {
	if !w.gone {
		w.gone, w.goneAt = true, now
	}
}

// Reached records that something listens at the peer's port, which earns it another dial.
func (w *watchdog) Reached(now time.Duration) { w.goneAt = now }

// Alive records that the peer itself has answered.
func (w *watchdog) Alive() { *w = watchdog{} }

// SeemsGone reports whether the last sign was one of exit.
func (w *watchdog) SeemsGone() bool { return w.gone }

// Lost reports whether to give up.
func (w *watchdog) Lost(now, timeout time.Duration) bool {
	return w.cutOff && (now-w.since >= timeout || w.gone && now-max(w.since, w.goneAt) >= goneGrace)
}
