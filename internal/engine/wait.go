package engine

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/sock"
)

const (
	// While this many callers have been woken and are about to run, frames are held back
	// to share a system call with theirs. Eight goroutines that each trade a message make
	// one call in place of eight.
	batchingCallers = 2

	// A spinning waiter steps down after this long, if the traffic is for other callers.
	stepDownAfter = 50 * time.Microsecond

	// A spinning waiter offers its core to others this often.
	yieldEvery = 40 * time.Microsecond

	maxYieldRun = 256
)

// A scheduler decides who polls. At most one waiting caller spins; the others
// sleep, and it completes their operations too. When no caller is spinning, the
// background goroutine takes over (background.go).
type scheduler struct {
	waiter *sock.Waiter
	passes uint

	spinning         bool // a caller is polling, although it may have let go of the lock
	callerPolled     bool // since the background goroutine last looked
	armed            bool // the providers will wake that goroutine
	backgroundAsleep bool // and its deadline is far off
	stopped          bool

	// unattended is set while backgroundAsleep is, or a sleeper may be urgent. The
	// next caller to leave must then hand over.
	unattended bool

	lastAsleep *op // the latest caller to fall asleep on a pending operation
	waking     int // callers woken, and not yet back under the lock

	spin   spinBudget
	sparse sparseSleep
	wakeAt time.Duration // the background goroutine's deadline if that is a timer's, or else zero

	// When a yield is what lets the answer come, the peer shares our core, and the next
	// yieldsLeft waits yield without spinning first. Each such run is longer than the last.
	yieldsLeft, yieldRun int

	backgroundBusyAt time.Duration
	backgroundDone   chan struct{}
}

// await returns once the operation has ended, cancelling it if ctx ends first.
// It lets go of the lock meanwhile.
func (e *Endpoint) await(ctx context.Context, o *op) {
	if !e.batchingFor(o) && !e.jobComesFirst() {
		e.flush()
	}
	o.awaited = true
	if o.peer != nil {
		e.watchRing(o, o.peer)
	}
	for o.pending {
		switch {
		case e.spinning || e.batching() || e.jobComesFirst():
		case e.streaming() && !e.spin.ownsCore:
			e.poll()
		case e.spin.sparse():
			e.tickEarly()
		default:
			e.pollFor(ctx, o)
		}
		switch {
		case !o.pending || ctx.Err() != nil:
		case e.loop.Jobs.Len() > 0 && e.help(o):
		case e.canSleepOnProviders(ctx):
			e.sleepOnProviders(o)
		default:
			e.sleep(ctx, o)
		}
		if o.pending && ctx.Err() != nil {
			e.cancel(o, e.withBudgetAdvice(o, ctx.Err()))
			ctx = context.Background() // the buffer may not be safe yet
		}
	}
}

// batching reports whether a caller who is yet to run will flush.
func (e *Endpoint) batching() bool { return e.waking >= batchingCallers }

// batchingFor is batching, unless the op's frames go by a ring and so need no system call.
func (e *Endpoint) batchingFor(o *op) bool {
	if !e.batching() {
		return false
	}
	p := o.peer
	if !o.pending {
		p = o.status.From
	}
	return p == nil || p.ring == nil
}

// pollFor spins until the op ends or there is a job, or until that stops being worth while.
func (e *Endpoint) pollFor(ctx context.Context, o *op) {
	loop := &e.loop
	e.spinning = true
	yieldAfter := yieldEvery
	if e.yieldsLeft > 0 {
		e.yieldsLeft--
		yieldAfter = 0
	}
	var idleSince, yieldAt time.Duration
	for idle, began := 0, loop.Now; o.pending; {
		if e.waking > 0 && (e.batching() || loop.Now-began > stepDownAfter) {
			break // the traffic is for another caller, who is better off spinning for itself
		}
		if e.waking > 0 || e.mu.Wanted() {
			e.yieldLock(false)
			if !o.pending {
				break
			}
		}
		if e.progress(false) {
			idle = 0
		}
		if loop.Jobs.Len() > 0 {
			break
		}
		if !o.pending || e.passes%passesPerClock != 0 && yieldAfter > 0 {
			continue
		}
		idle++
		if idle == 1 {
			idleSince, yieldAt = loop.Now, loop.Now+yieldAfter
		}
		if ctx.Err() != nil || loop.Now-idleSince > e.spin.now {
			break
		}
		if loop.Now >= yieldAt {
			e.yieldCore(o, yieldAfter > 0)
			yieldAt = loop.Now + yieldAfter
		}
	}
	if !o.pending {
		e.spin.paid()
	}
	e.spinning, e.callerPolled = false, true
}

// yieldLock lets other goroutines use the endpoint and, with core, other processes run.
// The caller is still polling, so it does not hand over.
func (e *Endpoint) yieldLock(core bool) {
	e.workers.dispatch()
	e.mu.Unlock()
	runtime.Gosched()
	if core {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	}
	e.lock()
}

// yieldCore yields, and learns from whether that helps after spinning has not.
func (e *Endpoint) yieldCore(o *op, spunFirst bool) {
	e.yieldLock(true)
	e.loop.ReadClock()
	if !spunFirst || !o.pending {
		return
	}
	e.progress(false)
	if o.pending {
		e.yieldRun = 0
	} else {
		e.yieldsLeft, e.yieldRun = e.yieldRun, min(2*e.yieldRun+2, maxYieldRun)
	}
}
