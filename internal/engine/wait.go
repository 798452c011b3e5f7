package engine

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sock"
)

const (
	// A waiter spins for a time between these, which grows while sleeps turn out
	// short and shrinks while they turn out long.
	minSpin, maxSpin = 50 * time.Microsecond, 500 * time.Microsecond

	// A spinning waiter offers its core to others this often.
	yieldEvery = 40 * time.Microsecond

	maxCrowding = 256

	// A waiter takes this many bursts of frames from one peer before it looks at the others.
	maxTaken, maxBurst = 4, 16
)

// A scheduler decides who polls. At most one waiting caller spins; the others
// sleep, and it completes their operations too. When no caller is spinning, the
// keeper goroutine takes over (keeper.go).
type scheduler struct {
	waiter *sock.Waiter

	spinning bool // a caller is polling, although it may have let go of the lock
	visited  bool // a caller has polled since the keeper last looked
	armed    bool // the providers will wake the keeper
	dozing   bool // and its deadline is far off
	stopped  bool

	// unattended is set while the keeper dozes or a sleeper may be impatient. The
	// next caller to leave must then hand over.
	unattended bool

	lastAsleep *op // the latest caller to fall asleep on a pending operation
	waking     int // callers woken, and not yet back under the lock

	spinFor time.Duration

	// When a yield is what lets the answer come, the peer shares our core, and
	// the next few waits yield without spinning first.
	crowded, crowding int

	keeperBusyAt time.Duration
	keeperDone   chan struct{}
}

func newScheduler(waiter *sock.Waiter) scheduler {
	return scheduler{waiter: waiter, spinFor: minSpin, keeperDone: make(chan struct{})}
}

// await returns once the operation has ended, cancelling it if ctx ends first.
// It lets go of the lock meanwhile.
func (e *Endpoint) await(ctx context.Context, o *op) {
	e.flush()
	if o.awaited = true; o.peer != nil {
		e.takeMail(o)
	}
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

// takeMail waits for an op's peer alone, briefly, if it has a mailbox.
func (e *Endpoint) takeMail(o *op) {
	for taken := 0; o.pending && taken < maxTaken; taken++ {
		t := e.mailboxOf(o.peer)
		if t == nil || !o.pending {
			return
		}
		head, body := t.mailbox.Take(true)
		if head == nil {
			return
		}
		// Other receives' messages are cheaper to take now than by a wait for each.
		for n := 1; head != nil; n++ {
			if t.Frame(head, body); n == maxBurst || e.receives.Front() == nil {
				break
			}
			head, body = t.mailbox.Take(false)
		}
		e.flush()
	}
}

// mailboxOf returns the path on which a waiter may take the peer's next frame, or
// nil. The waiter does its share of the polling here, while that frame is on its way.
func (e *Endpoint) mailboxOf(p *Peer) *path {
	if p.e != e || p.heardOn == nil || p.heardOn.mailbox == nil || !e.undisturbed() || e.spinning || e.armed || e.crowded > 0 {
		return nil
	}
	if e.visited = true; (e.passes+1)%passesPerClock == 0 {
		e.progress(false)
	} else {
		e.passes++
		e.flush()
	}
	if t := p.heardOn; t != nil && t.mailbox != nil && t.stage == established && e.waking == 0 && len(e.dirty) == 0 {
		return t
	}
	return nil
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
		if e.waking > 0 || e.mu.Wanted() {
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
	for ; (e.passes+1)%passesPerClock != 0 && !e.mu.Wanted(); e.passes++ {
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
	e.acquire()
}

// yieldCore lets other goroutines and processes run, and learns from whether
// that helps after spinning has not.
func (e *Endpoint) yieldCore(o *op, spunFirst bool) {
	e.mu.Unlock()
	runtime.Gosched()
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	e.acquire()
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

// poll is one pass for a caller that does not wait.
func (e *Endpoint) poll() {
	e.progress(false)
	e.visited = true
}
