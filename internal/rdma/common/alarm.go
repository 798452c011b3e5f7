package common

import "time"

// An Alarm has Poll make a call after a delay.
type Alarm struct {
	calls   *CallQueue
	delay   time.Duration
	ring    func()
	timer   *time.Timer // nil until it is first set
	pending bool
	stopped bool
}

// NewAlarm returns one that is not set.
func NewAlarm(calls *CallQueue, delay time.Duration, ring func()) Alarm {
	return Alarm{calls: calls, delay: delay, ring: ring}
}

// Set starts the delay, unless it is running.
func (a *Alarm) Set() {
	switch {
	case a.pending || a.stopped:
		return
	case a.timer == nil:
		call := a.call
		a.timer = time.AfterFunc(a.delay, func() { a.calls.Post(call) })
	default:
		a.timer.Reset(a.delay)
	}
	a.pending = true
}

func (a *Alarm) call() {
	a.pending = false
	if !a.stopped {
		a.ring()
	}
}

// Stop ends it for good.
func (a *Alarm) Stop() {
	a.stopped = true
	if a.timer != nil {
		a.timer.Stop()
	}
}
