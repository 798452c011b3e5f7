//go:build soak

package soak

import (
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"
)

// A pacer sets the pause between bursts so that the process uses its share of a core.
type pacer struct{ mean atomic.Int64 }

func (p *pacer) start(share float64) {
	const interval, shortest, longest = 250 * time.Millisecond, time.Millisecond, 2 * time.Second
	mean := 200 * time.Millisecond
	p.mean.Store(int64(mean))
	go func() {
		before := cpuTime()
		for range time.Tick(interval) {
			now := cpuTime()
			excess := (now-before).Seconds()/interval.Seconds()/share - 1
			mean = min(max(time.Duration(float64(mean)*(1+min(excess, 3)/10)), shortest), longest)
			p.mean.Store(int64(mean))
			before = now
		}
	}()
}

// pause is skipped half of the time, so that bursts also come back to back.
func (p *pacer) pause() {
	if rand.IntN(2) == 0 {
		time.Sleep(rand.N(2 * time.Duration(p.mean.Load())))
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
