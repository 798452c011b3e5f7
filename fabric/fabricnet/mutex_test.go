package fabricnet

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func heldMutex(t *testing.T) *contextMutex {
	m := new(contextMutex)
	m.init()
	require.True(t, m.tryLock())
	return m
}

// startLock returns once the call has ended or is blocked.
func startLock(ctx context.Context, m *contextMutex) <-chan bool {
	locked := make(chan bool, 1)
	go func() { locked <- m.lock(ctx) }()
	synctest.Wait()
	return locked
}

func TestEachUnlockAdmitsOneWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := heldMutex(t)
		a, b := startLock(t.Context(), m), startLock(t.Context(), m)
		for admitted := range 3 {
			require.Equal(t, admitted, len(a)+len(b))
			require.False(t, m.tryLock())
			m.unlock()
			synctest.Wait()
		}
		assert.True(t, <-a && <-b)
		assert.True(t, m.tryLock())
	})
}

func TestAWaiterThatGivesUpLeavesTheLockToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := heldMutex(t)
		ctx, cancel := context.WithCancel(t.Context())
		first, second := startLock(ctx, m), startLock(t.Context(), m)
		cancel()
		m.unlock()
		if <-first {
			m.unlock()
		}
		require.True(t, <-second)
		require.False(t, m.lock(ctx))
		m.unlock()
		assert.True(t, m.tryLock())
	})
}

func TestAnOldSignalAdmitsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := heldMutex(t)
		m.freed <- struct{}{} // as for a waiter that then gave up
		locked := startLock(t.Context(), m)
		require.Empty(t, locked)
		m.unlock()
		assert.True(t, <-locked)
	})
}

// A lost wake-up is a deadlock, which synctest reports.
func TestTheMutexExcludesUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, turns = 4, 2000
		m, count := heldMutex(t), 0
		var group sync.WaitGroup
		for range workers {
			group.Go(func() {
				for range turns {
					m.lock(context.Background())
					seen := count
					runtime.Gosched()
					count = seen + 1
					m.unlock()
				}
			})
		}
		m.unlock()
		group.Wait()
		assert.Equal(t, workers*turns, count)
	})
}
