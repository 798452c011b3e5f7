package engine

import "time"

const (
	// While callers are polling, the background goroutine looks in only this often. It
	// bounds how long posts are held back, and how soon it notices that they have left.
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

// runBackground is the endpoint's one goroutine. It makes progress when no caller does.
func (e *Endpoint) runBackground() {
	defer close(e.backgroundDone)
	e.lock()
	for !e.stopped {
		e.backgroundAsleep = e.pollInBackground()
		if e.backgroundAsleep {
			e.unattended = true
			e.waiter.WakeIn(e.loop.Due - e.loop.Now)
		} else {
			e.waiter.WakeIn(checkEvery)
		}
		e.mu.Unlock()
		e.waiter.Wait()
		e.lock()
		e.waiter.ClearFired()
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
			if loop.Now-e.backgroundBusyAt < maxSpin && e.yieldsLeft == 0 {
				spinUntil = loop.Now + backgroundSpin
			}
			e.backgroundBusyAt = loop.Now
		}
		callerPolled := e.callerPolled
		e.callerPolled = false
		if e.spinning || e.waking > 0 || callerPolled && !e.hasUrgentSleeper() {
			break
		}
		thorough = !busy && loop.Now >= spinUntil
		if thorough && e.arm() {
			return true
		}
		if e.mu.Wanted() || !busy && loop.Now >= yieldAt {
			e.yieldLock(false) // spinning is only for a core that has nothing else to do
			yieldAt = loop.Now + yieldEvery
		}
	}
	return false
}

func (e *Endpoint) hasUrgentSleeper() bool {
	return e.lastAsleep != nil && e.loop.Now-e.lastAsleep.sleeper.since < urgentFor
}

// arm asks the providers to wake the background goroutine. It fails if there is work to do.
func (e *Endpoint) arm() bool {
	if len(e.loop.Dirty) > 0 {
		return false
	}
	for _, port := range e.ports.all {
		fd, idle := port.Arm()
		if !idle {
			return false
		}
		if fd < 0 {
			continue
		}
		if err := e.waiter.Watch(fd); err != nil {
			e.host.Log.Debug("cannot sleep on a provider; polling it instead", "reason", err)
			e.loop.Due = min(e.loop.Due, e.loop.Now+checkEvery)
		}
	}
	e.armed = true
	return true
}

// handOver passes the endpoint from a caller that is leaving to the background goroutine.
func (e *Endpoint) handOver() {
	if e.stopped {
		return
	}
	if e.backgroundAsleep {
		e.backgroundAsleep = false
		e.waiter.WakeIn(checkEvery)
	}
	e.unattended = e.hasUrgentSleeper()
	if e.armed || e.spinning {
		return
	}
	for passes := 0; e.waking == 0 && e.hasUrgentSleeper() && !e.arm(); passes++ {
		if passes == handOverPasses {
			e.waiter.Wake()
			return
		}
		e.progress(passes > 0)
	}
}
