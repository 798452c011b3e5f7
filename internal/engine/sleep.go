package engine

import (
	"context"
	"time"
)

func (e *Endpoint) park(ctx context.Context, o *op) {
	if o.wake == nil {
		o.wake = make(chan struct{}, 1)
	}
	e.addSleeper(o)
	start, spun := e.now, !e.spinning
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
	if spun && e.now-start < maxSpin {
		e.spinFor = min(2*e.spinFor, maxSpin)
	} else if spun {
		e.spinFor = max(e.spinFor/2, minSpin)
	}
}

// A slumber is an op's place among those whose callers are asleep.
type slumber struct {
	since          time.Duration
	earlier, later *op
}

func (e *Endpoint) addSleeper(o *op) {
	o.asleep, o.slumber = true, slumber{since: e.now, earlier: e.lastAsleep}
	if e.lastAsleep != nil {
		e.lastAsleep.slumber.later = o
	}
	e.lastAsleep, e.unattended = o, true
}

func (e *Endpoint) removeSleeper(o *op) {
	s := o.slumber
	if s.earlier != nil {
		s.earlier.slumber.later = s.later
	}
	if s.later != nil {
		s.later.slumber.earlier = s.earlier
	} else {
		e.lastAsleep = s.earlier
	}
	o.asleep, o.slumber = false, slumber{}
}
