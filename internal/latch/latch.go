// Package latch is a mutex for a lock that is seldom contended. Alone, a caller pays
// one atomic instruction for it, where sync.Mutex takes two. In a crowd, callers
// queue on a sync.Mutex, and get its fairness.
package latch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/internal/cpu"
)

const (
	// A holder that saw no crowd wakes nobody. It is gone within these looks, unless
	// it was preempted just then, and for that there is the next caller, or the timer.
	looks    = 1000
	backstop = time.Millisecond
)

// A Latch must be set up by Init, and not copied afterwards.
type Latch struct {
	held   atomic.Uint32
	crowd  atomic.Int32 // those who wait for line, or have it
	queued bool         // the holder has line too

	line  sync.Mutex
	freed chan struct{} // from a holder without line, to the one who has it
	timer *time.Timer
}

// Init prepares the latch.
func (l *Latch) Init() {
	l.freed, l.timer = make(chan struct{}, 1), time.NewTimer(backstop)
	l.timer.Stop()
}

// TryLock takes the latch if nobody else holds or wants it.
func (l *Latch) TryLock() bool { return l.crowd.Load() == 0 && l.held.CompareAndSwap(0, 1) }

// Lock takes the latch.
func (l *Latch) Lock() {
	if l.TryLock() {
		return
	}
	if l.crowd.Add(1); !l.line.TryLock() {
		if l.held.Load() == 0 {
			l.wake() // whoever has line may have slept through a Release
		}
		l.line.Lock()
	}
	for !l.held.CompareAndSwap(0, 1) {
		l.awaitHolder()
	}
	l.queued = true
}

func (l *Latch) awaitHolder() {
	for range looks {
		if l.held.Load() == 0 {
			return
		}
	}
	l.timer.Reset(backstop)
	select {
	case <-l.freed:
		l.timer.Stop()
	case <-l.timer.C:
	}
}

// Wanted tells the holder whether someone is waiting.
func (l *Latch) Wanted() bool {
	crowd := l.crowd.Load()
	return crowd > 1 || crowd == 1 && !l.queued
}

// Release is Unlock after a TryLock and a few instructions. It wakes nobody, and so
// needs no call.
func (l *Latch) Release() { cpu.Publish(&l.held, 0) }

// Unlock lets go of the latch.
func (l *Latch) Unlock() {
	if l.crowd.Load() != 0 {
		l.pass()
		return
	}
	l.Release()
}

func (l *Latch) pass() {
	if l.queued {
		l.queued = false
		l.Release()
		l.line.Unlock()
		l.crowd.Add(-1)
		return
	}
	l.Release()
	l.wake()
}

func (l *Latch) wake() {
	select {
	case l.freed <- struct{}{}:
	default:
	}
}
