// Package schedule is how the parts of the protocol learn the time, and ask to be called
// again: at the end of this pass of progress, by a deadline, or after a job. The engine supplies the
// clock and makes the calls, so a simulation can drive every part.
package schedule

import (
	"math"
	"time"

	"github.com/weft-fabric/weft/internal/container/fifo"
)

const (
	// Never is when nothing is due.
	Never = time.Duration(math.MaxInt64)

	// Tick is how often a peer with work in flight is looked at.
	Tick = 5 * time.Millisecond

	// PauseThreshold is how late a timer must be to show that the process was stopped or starved.
	PauseThreshold = 500 * time.Millisecond
)

// A Loop is one endpoint's schedule. Its time leaves out the process's own pauses, so
// that no peer is blamed for them.
type Loop struct {
	Clock  func() time.Duration
	paused time.Duration

	Now          time.Duration // the last reading
	Due          time.Duration // the earliest timer
	NextThorough time.Duration // when every provider and timer is next to be looked at
	Dirty        []*Task       // those that need a flush

	Jobs       fifo.Queue[Job] // those that nobody has begun to run
	Unfinished int             // jobs, here or running
}

// ReadClock brings Now up to date.
func (l *Loop) ReadClock() {
	now := l.Clock() - l.paused
	if late := now - max(l.Due, l.Now); late > PauseThreshold {
		l.paused += late
		now -= late
		l.NextThorough = 0
	}
	l.Now = now
}

// A Flusher sends what is ready. Unless full is set, it need only push out the frames
// that the providers have already.
type Flusher interface{ Flush(full bool) }

// A Task is one peer's place in a Loop.
type Task struct {
	Loop    *Loop
	Flusher Flusher
	Due     time.Duration

	Dirty bool // it is in the Loop's list
	full  bool // and for more than MarkDirty
}

// Now is the Loop's last reading of the clock.
func (t *Task) Now() time.Duration { return t.Loop.Now }

// ExactNow reads the clock afresh, to time something.
func (t *Task) ExactNow() time.Duration {
	t.Loop.ReadClock()
	return t.Loop.Now
}

// FlushSoon asks for a flush at the end of this pass, or in the caller's next wait.
func (t *Task) FlushSoon() {
	t.full = true
	t.MarkDirty()
}

// MarkDirty is FlushSoon for frames that the connections have already.
func (t *Task) MarkDirty() {
	if !t.Dirty {
		t.Dirty = true
		t.Loop.Dirty = append(t.Loop.Dirty, t)
	}
}

// Flush serves a task that the Loop listed.
func (t *Task) Flush() {
	full := t.full
	t.Dirty, t.full = false, false
	t.Flusher.Flush(full)
}

// TickBy makes sure that the task's timers are looked at by then.
func (t *Task) TickBy(at time.Duration) {
	if at < t.Due {
		t.Due = at
		t.Loop.Due = min(t.Loop.Due, at)
	}
}

// TickSoon is TickBy a Tick from now.
func (t *Task) TickSoon() { t.TickBy(t.Loop.Now + Tick) }

// TickNow has the timers run in the next pass, outside any provider's callback.
func (t *Task) TickNow() {
	t.TickBy(t.Loop.Now)
	t.Loop.NextThorough = 0
}
