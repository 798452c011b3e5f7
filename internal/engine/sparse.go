package engine

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// When messages come far apart, wake-ups are nearly all of their cost. So a caller that comes
// straight back for each one sleeps on the providers itself, as a socket's reader does, and
// no timer fires in between. Without that, a server's CPU time for each call is 50% more.

// sparseSleep is the state for that.
type sparseSleep struct {
	waiter  *sock.Waiter // nil in a simulation
	sleeper *op          // whose caller waits in it, or nil
	wokeAt  time.Duration

	// expected says that such a caller has left, and nobody watches the providers until it
	// is back or a Tick has passed.
	expected bool

	done <-chan struct{} // of the context that ends the wait
	stop func() bool
}

// canSleepOnProviders reports whether a caller should, and prepares for it.
func (e *Endpoint) canSleepOnProviders(ctx context.Context) bool {
	s := &e.sparse
	if s.waiter == nil || !e.spin.sparse() && !e.streaming() || s.sleeper != nil || e.spinning || e.waking > 0 || e.loop.Unfinished > 0 || e.loop.Now-s.wokeAt > checkEvery {
		return false
	}
	if done := ctx.Done(); done != s.done && done != nil {
		s.forgetContext()
		s.done, s.stop = done, context.AfterFunc(ctx, s.waiter.Wake)
	}
	return true
}

func (s *sparseSleep) forgetContext() {
	if s.stop != nil {
		s.stop()
	}
}

// sleepOnProviders waits once for traffic, for the op to end or for its context to, and then polls.
func (e *Endpoint) sleepOnProviders(o *op) {
	s, start := &e.sparse, e.loop.Now
	s.sleeper, o.unusual = o, true
	if e.arm() {
		e.sleepUntilDue()
		e.mu.Unlock()
		s.waiter.Wait()
		e.lock()
		s.waiter.ClearFired()
	}
	s.sleeper = nil
	if e.mu.Wanted() {
		e.yieldLock(false)
	}
	e.progress(true)
	s.wokeAt, s.expected, e.unattended = e.loop.Now, true, true
	switch {
	case e.streaming():
	case !o.pending:
		e.spin.slept(e.loop.Now - start)
	case e.loop.Now-start < wakeLatency:
		s.wokeAt = 0 // others' traffic is coming fast, which the background goroutine serves better
	}
}

// leaveAsleep reports whether the background goroutine can sleep on until a timer, when a
// caller leaves. Looking in would cost a wake-up for each message.
func (e *Endpoint) leaveAsleep() bool {
	loop := &e.loop
	switch {
	case !e.spin.sparse() || len(loop.Dirty) > 0 || loop.Jobs.Len() > 0:
		return false
	case e.armed:
		return true
	case !e.sparse.expected || e.sparse.sleeper != nil || e.hasUrgentSleeper():
		return false
	}
	loop.Due = min(loop.Due, e.sparse.wokeAt+schedule.Tick)
	return true
}

// tickEarly runs the timers that are nearly due, for a caller who is awake anyway. Those that
// only keep watch on traffic then never need a wake-up of their own.
func (e *Endpoint) tickEarly() {
	if horizon := e.loop.Now + schedule.Tick/2; e.loop.Due < horizon {
		e.runTimers(horizon)
		e.flush()
	}
}

func (s *sparseSleep) close() {
	s.forgetContext()
	if s.waiter != nil {
		s.waiter.Close()
	}
}
