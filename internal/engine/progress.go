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

	// longestSleep lets providers look for what a faulty peer failed to signal. It is
	// long, since a thousand processes that wake each second keep a core busy.
	longestSleep = 30 * time.Second

	// While a peer is short of credit, others may free the pool at any time.
	creditReview = time.Second
)

// progress is one pass over everything. It reports whether there was any work.
func (e *Endpoint) progress(thorough bool) (busy bool) {
	loop := &e.loop
	thorough, e.armed = thorough || e.armed, false
	e.passes++
	if thorough || e.passes%passesPerClock == 0 {
		loop.ReadClock()
		thorough = thorough || loop.Now >= loop.NextThorough
	}
	ports := e.ports.used
	if thorough {
		ports, loop.NextThorough = e.ports.all, loop.Now+thoroughEvery
	}
	for _, port := range ports {
		busy = port.Poll(thorough) || busy
	}
	if e.ports.railsChanged {
		e.followRails()
	}
	// Timers follow a thorough poll, so that they judge by all that has arrived.
	if thorough && loop.Now >= loop.Due {
		e.runTimers(loop.Now)
	}
	e.flush()
	return busy || len(loop.Dirty) > 0
}

// poll is one pass for a caller that does not spin.
func (e *Endpoint) poll() {
	e.progress(false)
	e.callerPolled = true
}

// pollAndWork is poll for a caller that does not wait either. Its op may be nil.
func (e *Endpoint) pollAndWork(o *op) {
	e.poll()
	if e.loop.Jobs.Len() > 0 && (o == nil || !e.help(o)) {
		e.yieldLock(false) // or a caller who polls in a loop could keep the only core from the workers
	}
}

// Push sends what has been held back.
func (e *Endpoint) Push() {
	e.lock()
	e.flush()
	e.unlock()
}

// flush sends what has been held back, and closes what has been given up.
func (e *Endpoint) flush() {
	if len(e.loop.Dirty) > 0 || e.host.HasConnsToClose() || e.closing {
		e.finishPass()
	}
}

func (e *Endpoint) finishPass() {
	// A peer with more to send than its turn allows joins the list again.
	e.batch++
	n := len(e.loop.Dirty)
	for i := range n {
		e.loop.Dirty[i].Flush()
	}
	e.loop.Dirty = slices.Delete(e.loop.Dirty, 0, n)
	if e.host.HasConnsToClose() {
		e.host.CloseConns()
	}
	if e.closing && len(e.peers.list) == 0 && e.bulk.Copies == 0 && e.loop.Unfinished == 0 {
		e.drained.finishAll(nil)
	}
}

// runTimers ticks the peers that are due by a time. A tick that is early does no harm.
func (e *Endpoint) runTimers(by time.Duration) {
	loop := &e.loop
	loop.Due = loop.Now + longestSleep
	for _, p := range slices.Backward(e.peers.list) { // since one may end and leave the list
		if by >= p.task.Due {
			p.tick()
		}
		loop.Due = min(loop.Due, p.task.Due)
		if p.in.credit.Low() {
			p.in.grantCredit()
			loop.Due = min(loop.Due, loop.Now+creditReview)
		}
	}
	e.unproven.expire()
}
