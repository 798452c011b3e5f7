package engine

import (
	"time"

	"github.com/weft-fabric/weft/internal/sys/cpu"
)

const (
	// leastSpin is about what a sleep and a wake-up cost, so it pays whenever it ends a wait.
	// Longer spins buy latency with a core that would be idle.
	leastSpin, mostSpin = 25 * time.Microsecond, 100 * time.Microsecond

	// wakeLatency is how much longer a wait lasts if both sides sleep.
	wakeLatency = 100 * time.Microsecond
)

// A spinBudget learns how long a waiter should poll before it sleeps. That is not at all
// while messages come far apart.
type spinBudget struct {
	now, most time.Duration
}

func newSpinBudget() spinBudget {
	if cpu.HasQuota() { // so no core is free
		return spinBudget{leastSpin, leastSpin}
	}
	return spinBudget{mostSpin, mostSpin}
}

// sparse reports whether waiters sleep at once.
func (b *spinBudget) sparse() bool { return b.now == 0 }

// slept learns from a waiter that spun in vain, and for how long nothing was then done.
func (b *spinBudget) slept(d time.Duration) {
	switch {
	case b.now+d < b.most+wakeLatency:
		b.now = min(max(2*b.now, leastSpin), b.most)
	case b.now > leastSpin:
		b.now /= 2
	default:
		b.now = 0
	}
}

// paid learns from a waiter whose spin ended its wait.
func (b *spinBudget) paid() { b.now = min(b.now+time.Microsecond, b.most) }
