package fabricnet

import (
	"context"
	"sync/atomic"
)

// A contextMutex is a lock that can be waited for under a context. A channel alone would do,
// but its two operations would be a fifth of a round trip on shm.
type contextMutex struct {
	held    atomic.Bool
	waiters atomic.Int32
	freed   chan struct{} // holds a signal if a waiter should try again
}

func (m *contextMutex) init() { m.freed = make(chan struct{}, 1) }

// tryLock leaves a free lock to those who wait for it.
func (m *contextMutex) tryLock() bool {
	return m.waiters.Load() == 0 && m.held.CompareAndSwap(false, true)
}

// lock reports false if ctx ends first.
func (m *contextMutex) lock(ctx context.Context) bool { return m.tryLock() || m.wait(ctx) }

func (m *contextMutex) wait(ctx context.Context) bool {
	// A waiter counts itself and then tries; unlock frees and then counts. So one sees the other.
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	for !m.held.CompareAndSwap(false, true) {
		select {
		case <-m.freed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (m *contextMutex) unlock() {
	m.held.Store(false)
	if m.waiters.Load() > 0 {
		select {
		case m.freed <- struct{}{}:
		default:
		}
	}
}
