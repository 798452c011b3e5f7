package engine

import (
	"slices"
	"time"
)

const (
	// Reading the clock costs as much as several polls, so most passes make do
	// with the last reading.
	passesPerClock = 32

	thoroughEvery = 200 * time.Microsecond

	// A timer this late means that the process was stopped or starved.
	pauseThreshold = 500 * time.Millisecond

	// longestSleep lets providers sweep for what a faulty peer failed to signal. It is
	// long, since a thousand processes that wake each second keep a core busy.
	longestSleep = 30 * time.Second

	// While a peer is short of credit, others may free the pool at any time.
	creditReview = time.Second
)

// A poller is the part of a provider.Port that progress needs.
type poller interface {
	Poll(thorough bool) (busy bool)
	Arm() (fd int, idle bool)
}

// A timekeeper is the endpoint's clock. Its time leaves out the process's own
// pauses, so that no peer is blamed for them.
type timekeeper struct {
	clock  func() time.Duration
	paused time.Duration
	now    time.Duration // the last reading

	due          time.Duration // the earliest timer
	nextThorough time.Duration
	passes       uint
}

func (k *timekeeper) readClock() {
	now := k.clock() - k.paused
	if late := now - max(k.due, k.now); late > pauseThreshold {
		k.paused += late
		now -= late
		k.nextThorough = 0
	}
	k.now = now
}

// progress is one pass over everything. It reports whether there was any work.
func (e *Endpoint) progress(thorough bool) (busy bool) {
	thorough, e.armed = thorough || e.armed, false
	if e.passes++; thorough || e.passes%passesPerClock == 0 {
		e.readClock()
		if thorough = thorough || e.now >= e.nextThorough; thorough {
			e.nextThorough = e.now + thoroughEvery
		}
	}
	ports := e.connected
	if thorough {
		ports = e.polled
	}
	for _, port := range ports {
		busy = port.Poll(thorough) || busy
	}
	if e.railsMoved {
		e.followRails()
	}
	// Timers follow a thorough poll, so that they judge by all that has arrived.
	if thorough && e.now >= e.due {
		e.runTimers()
	}
	e.flush()
	return busy || len(e.dirty) > 0
}

// flush sends what has been held back, and closes what has been given up.
func (e *Endpoint) flush() {
	if len(e.dirty) > 0 || len(e.doomed) > 0 || e.closing {
		e.finishPass()
	}
}

func (e *Endpoint) finishPass() {
	// A peer with more to send than its turn allows joins the list again.
	e.batch++
	n := len(e.dirty)
	for i := range n {
		p := e.dirty[i]
		if p.dirty = false; p.chores {
			p.chores = false
			p.flush()
		} else {
			p.flushPaths()
		}
	}
	e.dirty = slices.Delete(e.dirty, 0, n)

	for _, conn := range e.doomed {
		conn.Close()
	}
	e.doomed = slices.Delete(e.doomed, 0, len(e.doomed))

	if e.closing && len(e.peerList) == 0 && e.reads == 0 {
		e.drained.finishAll(nil)
	}
}

func (e *Endpoint) runTimers() {
	e.due = e.now + longestSleep
	// Backwards, since a peer may end and leave the list.
	for i := len(e.peerList) - 1; i >= 0; i-- {
		p := e.peerList[i]
		if e.now >= p.due {
			p.tick()
		}
		e.due = min(e.due, p.due)
		if p.grantCredit(); p.account.Low() {
			e.due = min(e.due, e.now+creditReview)
		}
	}
	e.expireStrangers()
}
