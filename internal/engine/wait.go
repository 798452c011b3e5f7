package engine

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/doze"
)

const (
	// A waiter spins for a time between these, which grows while sleeps turn out
	// short and shrinks while they turn out long.
	minSpin, maxSpin = 50 * time.Microsecond, 500 * time.Microsecond

	// A spinning waiter offers its core to others this often.
	yieldEvery = 40 * time.Microsecond

	maxCrowding = 256
)

// A scheduler decides who polls. At most one waiting caller spins; the others
// sleep, and it completes their operations too. When no caller is spinning, the
// keeper goroutine takes over (keeper.go).
type scheduler struct {
	bed *doze.Bed

	spinning bool // a caller is polling, although it may have let go of the lock
	visited  bool // a caller has polled since the keeper last looked
	armed    bool // the providers will wake the keeper
	dozing   bool // and its deadline is far off
	stopped  bool

	sleepers   int // callers asleep on a pending operation
	lastAsleep *op // the latest of them
	waking     int // callers woken, and not yet back under the lock

	spinFor time.Duration

	// When a yield is what lets the answer come, the peer shares our core, and
	// the next few waits yield without spinning first.
	crowded, crowding int

	keeperDone chan struct{}
}

func newScheduler(bed *doze.Bed) scheduler {
	return scheduler{bed: bed, spinFor: minSpin, keeperDone: make(chan struct{})}
}

// await returns once the operation has ended, cancelling it if ctx ends first.
// It lets go of the lock meanwhile.
func (e *Endpoint) await(ctx context.Context, o *op) {
	e.flush()
	o.awaited = true
	for o.pending {
		if !e.spinning {
			e.spin(ctx, o)
		}
		if o.pending && ctx.Err() == nil {
			e.park(ctx, o)
		}
		if o.pending && ctx.Err() != nil {
			e.cancel(o, ctx.Err())
			ctx = context.Background() // the buffer may not be safe yet
		}
	}
}

func (e *Endpoint) spin(ctx context.Context, o *op) {
	e.spinning = true
	yieldAfter := yieldEvery
	if e.crowded > 0 {
		e.crowded--
		yieldAfter = 0
	}
	var idleSince, yieldAt time.Duration
	for idle, began := 0, e.now; o.pending; {
		if e.waking > 0 && e.now-began > minSpin {
			break // the traffic is for another caller, who is better off spinning for itself
		}
		if e.waking > 0 || e.contenders.Load() > 0 {
			e.giveWay()
			if !o.pending {
				break
			}
		}
		if e.pollBriefly() {
			idle = 0
		}
		if !o.pending || e.passes%passesPerClock != 0 && yieldAfter > 0 {
			continue
		}
		if idle++; idle == 1 {
			idleSince, yieldAt = e.now, e.now+yieldAfter
		}
		if ctx.Err() != nil || e.now-idleSince > e.spinFor {
			break
		}
		if e.now >= yieldAt {
			e.yieldCore(o, yieldAfter > 0)
			yieldAt = e.now + yieldAfter
		}
	}
	e.spinning, e.visited = false, true
}

// pollBriefly is progress for a waiter. Most passes need only the poll.
func (e *Endpoint) pollBriefly() (busy bool) {
	if len(e.connected) != 1 || e.armed || e.crowded > 0 || len(e.dirty) > 0 {
		return e.progress(false)
	}
	port := e.connected[0]
	for ; (e.passes+1)%passesPerClock != 0 && e.contenders.Load() == 0; e.passes++ {
		if port.Poll(false) {
			if e.railsMoved {
				e.followRails()
			}
			e.flush()
			e.passes++
			return true
		}
	}
	return e.progress(false)
}

// giveWay lets other goroutines use the endpoint.
func (e *Endpoint) giveWay() {
	e.mu.Unlock()
	runtime.Gosched()
	e.mu.Lock()
}

// yieldCore lets other goroutines and processes run, and learns from whether
// that helps after spinning has not.
func (e *Endpoint) yieldCore(o *op, spunFirst bool) {
	e.mu.Unlock()
	runtime.Gosched()
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	e.mu.Lock()
	e.readClock()
	if !spunFirst || !o.pending {
		return
	}
	if e.progress(false); o.pending {
		e.crowding = 0
	} else {
		e.crowded, e.crowding = e.crowding, min(2*e.crowding+2, maxCrowding)
	}
}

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
	e.lastAsleep = o
	e.sleepers++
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
	e.sleepers--
}

// poll is one pass for a caller that does not wait.
func (e *Endpoint) poll() {
	e.progress(false)
	e.visited = true
}
