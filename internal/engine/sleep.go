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
	start, spun := e.loop.Now, !e.spinning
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
	if len(o.wake) > 0 {
		<-o.wake
	}
	if spun && e.loop.Now-start < maxSpin {
		e.spinFor = min(2*e.spinFor, maxSpin)
	} else if spun {
		e.spinFor = max(e.spinFor/2, minSpin)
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
