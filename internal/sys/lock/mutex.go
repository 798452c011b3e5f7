// Package lock has a mutex for a lock that is seldom contended. Uncontended, it costs
// one atomic instruction, where sync.Mutex takes two. Under contention, callers
// queue on a sync.Mutex, and get its fairness.
package lock

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/internal/sys/cpu"
)

const (
	// A holder that saw no contender wakes nobody. It has unlocked within this many
	// spins unless it was preempted, in which case the next caller or the timer ends the wait.
	spins        = 1000
	recheckAfter = time.Millisecond
)

// A Mutex must be set up by Init, and not copied afterwards.
type Mutex struct {
	held       atomic.Uint32
	contenders atomic.Int32 // callers that wait for queue, or hold it
	queued     bool         // the holder holds queue too

	queue sync.Mutex
	freed chan struct{} // from a holder that skipped queue, to the head of queue
	timer *time.Timer
}

// Init prepares the mutex.
func (m *Mutex) Init() {
	m.freed, m.timer = make(chan struct{}, 1), time.NewTimer(recheckAfter)
	m.timer.Stop()
}

// TryLock takes the mutex if nobody else holds or wants it.
func (m *Mutex) TryLock() bool { return m.contenders.Load() == 0 && m.held.CompareAndSwap(0, 1) }

// Lock takes the mutex.
func (m *Mutex) Lock() {
	if m.TryLock() {
		return
	}
	m.contenders.Add(1)
	if !m.queue.TryLock() {
		if m.held.Load() == 0 {
			m.wake() // the head of queue may have slept through a Release
		}
		m.queue.Lock()
	}
	for !m.held.CompareAndSwap(0, 1) {
		m.awaitHolder()
	}
	m.queued = true
}

func (m *Mutex) awaitHolder() {
	for range spins {
		if m.held.Load() == 0 {
			return
		}
	}
	m.timer.Reset(recheckAfter)
	select {
	case <-m.freed:
		m.timer.Stop()
	case <-m.timer.C:
	}
}

// Wanted tells the holder whether someone is waiting.
func (m *Mutex) Wanted() bool {
	contenders := m.contenders.Load()
	return contenders > 1 || contenders == 1 && !m.queued
}

// Release is Unlock after a TryLock and a few instructions. It wakes nobody, and so
// needs no call.
func (m *Mutex) Release() { cpu.Publish(&m.held, 0) }

// Unlock unlocks the mutex.
func (m *Mutex) Unlock() {
	if m.contenders.Load() != 0 {
		m.unlockContended()
		return
	}
	m.Release()
}

func (m *Mutex) unlockContended() {
	if m.queued {
		m.queued = false
		m.Release()
		m.queue.Unlock()
		m.contenders.Add(-1)
		return
	}
	m.Release()
	m.wake()
}

func (m *Mutex) wake() {
	select {
	case m.freed <- struct{}{}:
	default:
	}
}
