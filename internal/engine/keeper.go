package engine

import "time"

const (
	// While callers are polling, the keeper only looks in this often. It bounds
	// how long posts are held back, and how soon it notices that they have left.
	nap = time.Millisecond

	// Arming the providers each time that a caller leaves would slow a busy
	// endpoint for the sake of one goroutine that sits in Accept. So a caller that
	// has slept for longer than this is served within a nap instead.
	longAsleep = 10 * time.Millisecond

	// While work comes close together, as one-sided operations do, the keeper polls
	// on for about as long as a sleep and a wake-up would cost.
	linger = 20 * time.Microsecond

	// handOverPasses bounds the work that a leaving caller does for others.
	handOverPasses = 4
)

// keep is the endpoint's one goroutine. It makes progress when no caller does.
func (e *Endpoint) keep() {
	defer close(e.keeperDone)
	e.acquire()
	for !e.stopped {
		e.dozing = e.takeTurn()
		if e.dozing {
			e.unattended = true
			e.waiter.WakeIn(e.due - e.now)
		} else {
			e.waiter.WakeIn(nap)
		}
		e.mu.Unlock()
		e.waiter.Wait()
		e.acquire()
		e.waiter.ClearFired()
	}
	e.mu.Unlock()
}

// takeTurn polls until a caller is back or there is nothing to do. It reports
// whether the providers are armed, so that the keeper may sleep until a timer.
func (e *Endpoint) takeTurn() bool {
	e.dozing = false
	var lingerUntil time.Duration
	e.readClock()
	for thorough, yieldAt := true, e.now+yieldEvery; !e.stopped; {
		busy := e.progress(thorough)
		if busy {
			if e.now-e.keeperBusyAt < maxSpin && e.crowded == 0 {
				lingerUntil = e.now + linger
			}
			e.keeperBusyAt = e.now
		}
		visited := e.visited
		e.visited = false
		if e.spinning || e.waking > 0 || visited && !e.impatient() {
			break
		}
		if thorough = !busy && e.now >= lingerUntil; thorough && e.arm() {
			return true
		}
		if e.mu.Wanted() || !busy && e.now >= yieldAt {
			e.giveWay() // lingering is only for a core that has nothing else to do
			yieldAt = e.now + yieldEvery
		}
	}
	return false
}

// impatient reports whether a sleeping caller expects to be woken promptly.
func (e *Endpoint) impatient() bool {
	return e.lastAsleep != nil && e.now-e.lastAsleep.slumber.since < longAsleep
}

// arm asks the providers to wake the keeper. It fails if there is work to do.
func (e *Endpoint) arm() bool {
	if len(e.dirty) > 0 {
		return false
	}
	for _, port := range e.polled {
		fd, idle := port.Arm()
		if !idle {
			return false
		}
		if fd < 0 {
			continue
		}
		if err := e.waiter.Watch(fd); err != nil {
			e.log.Debug("cannot sleep on a provider; polling it instead", "reason", err)
			e.due = min(e.due, e.now+nap)
		}
	}
	e.armed = true
	return true
}

// handOver passes the endpoint from a caller that is leaving to the keeper.
func (e *Endpoint) handOver() {
	if e.stopped {
		return
	}
	if e.dozing {
		e.dozing = false
		e.waiter.WakeIn(nap)
	}
	if e.unattended = e.impatient(); e.armed || e.spinning {
		return
	}
	for passes := 0; e.waking == 0 && e.impatient() && !e.arm(); passes++ {
		if passes == handOverPasses {
			e.waiter.Wake()
			return
		}
		e.progress(passes > 0)
	}
}
