package engine

import (
	"context"
	"time"
)

// sleep waits for whoever polls to end the op, or for ctx to end.
func (e *Endpoint) sleep(ctx context.Context, o *op) {
	if o.wake == nil {
		o.wake = make(chan struct{}, 1)
	}
	e.addSleeper(o)
	start, worked, spun := e.loop.Now, e.workers.busyFor, !e.spinning && e.waking == 0
	e.unlock()
	select {
	case <-o.wake:
	case <-ctx.Done():
	}
	e.lock()
	if o.asleep {
		e.removeSleeper(o)
		return
	}
	e.waking--
	e.sparse.wokeAt = e.loop.Now
	if len(o.wake) > 0 {
		<-o.wake
	}
	if e.waking == batchingCallers-1 && !e.streaming() {
		e.flush()
	}
	if spun && !e.streaming() {
		e.spin.slept(e.loop.Now - start - (e.workers.busyFor - worked))
	}
}

// A sleeper is an op's place among those whose callers are asleep.
type sleeper struct {
	since          time.Duration
	earlier, later *op
}

func (e *Endpoint) addSleeper(o *op) {
	o.asleep, o.unusual, o.sleeper = true, true, sleeper{since: e.loop.Now, earlier: e.lastAsleep}
	if e.lastAsleep != nil {
		e.lastAsleep.sleeper.later = o
	}
	e.lastAsleep, e.unattended = o, true
}

func (e *Endpoint) removeSleeper(o *op) {
	s := o.sleeper
	if s.earlier != nil {
		s.earlier.sleeper.later = s.later
	}
	if s.later != nil {
		s.later.sleeper.earlier = s.earlier
	} else {
		e.lastAsleep = s.earlier
	}
	o.asleep, o.sleeper = false, sleeper{}
}
