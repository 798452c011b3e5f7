package engine

import "time"

const (
	// While callers are polling, the background goroutine looks in only this often. It
	// bounds how long posts and jobs are held back, and how soon it notices that they have left.
	checkEvery = time.Millisecond

	// Arming the providers each time that a caller leaves would slow a busy
	// endpoint for the sake of one goroutine that sits in Accept. So a caller that
	// has slept for longer than this is served within checkEvery instead.
	urgentFor = 10 * time.Millisecond

	// While work comes close together, as one-sided operations do, the goroutine polls
	// on for about as long as a sleep and a wake-up would cost.
	backgroundSpin = 20 * time.Microsecond

	// handOverPasses bounds the work that a leaving caller does for others.
	handOverPasses = 4
)

// runBackground is the endpoint's one lasting goroutine. It makes progress when no caller does.
func (e *Endpoint) runBackground() {
	defer close(e.backgroundDone)
	e.lock()
	for !e.stopped {
		if armed := e.pollInBackground(); armed {
			e.sleepUntilDue()
		} else {
			e.wakeAt = 0
			e.waiter.WakeIn(checkEvery)
		}
		e.workers.dispatch()
		e.mu.Unlock()
		expired := e.waiter.Wait()
		e.lock()
		e.waiter.ClearFired()
		if expired {
			e.wakeAt = 0
		}
	}
	e.mu.Unlock()
}

// pollInBackground polls until a caller is back or there is nothing to do. It reports
// whether the providers are armed, so that the goroutine may sleep until a timer.
func (e *Endpoint) pollInBackground() bool {
	loop := &e.loop
	if !e.backgroundAsleep { // otherwise lock has just done so
		loop.ReadClock()
	}
	e.backgroundAsleep = false
	var spinUntil time.Duration
	for thorough, yieldAt := true, loop.Now+yieldEvery; !e.stopped; {
		busy := e.progress(thorough)
		if busy {
			if loop.Now-e.backgroundBusyAt < e.spin.most+wakeLatency && e.yieldsLeft == 0 {
				spinUntil = loop.Now + backgroundSpin
			}
			e.backgroundBusyAt = loop.Now
		}
		callerPolled := e.callerPolled
		e.callerPolled = false
		callerIsDue := e.waking > 0 || callerPolled && !e.hasUrgentSleeper()
		if e.spinning || callerIsDue && !e.spin.sparse() {
			break
		}
		thorough = callerIsDue || loop.Unfinished > 0 || e.streaming() || !busy && loop.Now >= spinUntil
		if thorough && e.arm() {
			return true
		}
		if e.mu.Wanted() || loop.Jobs.Len() > 0 || !busy && loop.Now >= yieldAt {
			e.yieldLock(false) // spinning is only for a core that has nothing else to do
			yieldAt = loop.Now + yieldEvery
		}
	}
	return false
}

// sleepUntilDue leaves the background goroutine asleep until a timer.
func (e *Endpoint) sleepUntilDue() {
	if e.wakeAt != e.loop.Due {
		e.waiter.WakeIn(e.loop.Due - e.loop.Now)
	}
	e.backgroundAsleep, e.unattended, e.wakeAt = true, true, e.loop.Due
}

// lookInSoon undoes that.
func (e *Endpoint) lookInSoon() {
	if e.backgroundAsleep {
		e.backgroundAsleep, e.wakeAt = false, 0
		e.waiter.WakeIn(checkEvery)
	}
}

func (e *Endpoint) hasUrgentSleeper() bool {
	return e.lastAsleep != nil && e.loop.Now-e.lastAsleep.sleeper.since < urgentFor ||
		e.sparse.sleeper != nil && e.loop.Now-e.sparse.wokeAt < urgentFor
}

// arm asks the providers to wake the background goroutine, or a caller who sleeps on them. It fails if there is work to do.
func (e *Endpoint) arm() bool {
	if len(e.loop.Dirty) > 0 {
		return false
	}
	waiter := e.waiter
	if e.sparse.sleeper != nil {
		waiter = e.sparse.waiter
	}
	for _, port := range e.ports.all {
		fd, idle := port.Arm()
		if !idle {
			return false
		}
		if fd < 0 {
			continue
		}
		if err := waiter.Watch(fd); err != nil {
			e.host.Log.Debug("cannot sleep on a provider; polling it instead", "reason", err)
			e.loop.Due = min(e.loop.Due, e.loop.Now+checkEvery)
		}
	}
	e.armed, e.sparse.expected = true, false
	return true
}

// pollUntilArmed is a worker's turn at polling. It ends early if there is another job.
func (e *Endpoint) pollUntilArmed() {
	spinUntil := e.loop.Now
	if !e.streaming() {
		spinUntil += backgroundSpin
	}
	for !e.stopped && !e.spinning {
		busy := e.progress(false)
		idle := !busy && (e.loop.Now >= spinUntil || e.waking > 0)
		if e.loop.Jobs.Len() > 0 || idle && e.arm() {
			return
		}
		if e.mu.Wanted() {
			e.yieldLock(false)
		}
		if idle {
			e.loop.NextThorough = 0 // it has work that a quick poll does not find
		}
	}
}

// handOver passes the endpoint from a caller that is leaving to the background goroutine.
func (e *Endpoint) handOver() {
	if e.stopped {
		return
	}
	if e.leaveAsleep() {
		e.sleepUntilDue()
		return
	}
	e.lookInSoon()
	e.unattended = e.hasUrgentSleeper()
	if e.spinning {
		return
	}
	for passes := 0; !e.armed && e.waking == 0 && e.unattended && !e.arm(); passes++ {
		if passes == handOverPasses {
			e.waiter.Wake()
			break
		}
		e.progress(passes > 0)
	}
	if e.unattended {
		e.workers.dispatch()
	}
}
