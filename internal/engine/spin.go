package engine

import (
	"runtime"
	"time"

	"github.com/weft-fabric/weft/internal/sys/cpu"
)

const (
	// leastSpin is about what a sleep and a wake-up cost, so it pays whenever it ends a wait.
	// Longer spins buy latency with a core that would be idle.
	leastSpin, mostSpin = 25 * time.Microsecond, 100 * time.Microsecond

	// wakeLatency is how much longer a wait lasts if both sides sleep.
	wakeLatency = 100 * time.Microsecond

	// Spinning resumes after this many short waits in a row. Sparse traffic often comes in pairs.
	waitsToResume = 3
)

// A spinBudget learns how long a waiter should poll before it sleeps. That is not at all
// while messages come far apart.
type spinBudget struct {
	now, most  time.Duration
	shortWaits int  // in a row
	ownsCore   bool // the process is pinned to one, so a spin takes it from nobody
}

func newSpinBudget() spinBudget {
	if cpu.HasQuota() { // so no core is free
		return spinBudget{now: leastSpin, most: leastSpin}
	}
	return spinBudget{now: mostSpin, most: mostSpin, ownsCore: runtime.NumCPU() == 1}
}

// sparse reports whether waiters sleep at once.
func (b *spinBudget) sparse() bool { return b.now == 0 }

// slept learns from a waiter that spun in vain, and for how long nothing was then done.
func (b *spinBudget) slept(d time.Duration) {
	short := b.now+d < b.most+wakeLatency
	b.shortWaits++
	if !short {
		b.shortWaits = 0
	}
	switch {
	case short && b.sparse() && b.shortWaits < waitsToResume:
	case short:
		b.now = min(max(2*b.now, leastSpin), b.most)
	case b.now > leastSpin:
		b.now /= 2
	default:
		b.now = 0
	}
}

// paid learns from a waiter whose spin ended its wait.
func (b *spinBudget) paid() { b.now = min(b.now+time.Microsecond, b.most) }
