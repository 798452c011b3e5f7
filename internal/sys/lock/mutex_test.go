package lock

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneHolderAtATime(t *testing.T) {
	var l Mutex
	l.Init()
	const workers, turns = 8, 20_000
	var count int
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for turn := range turns {
				unlock := l.Release
				if !l.TryLock() {
					l.Lock()
					unlock = l.Unlock
				}
				seen := count
				if turn%1000 == 0 {
					runtime.Gosched()
				}
				count = seen + 1
				unlock()
			}
		})
	}
	all.Wait()
	assert.Equal(t, workers*turns, count)
	assert.True(t, l.TryLock(), "no contender is left")
}

func TestAWaiterIsSeenAndServedFirst(t *testing.T) {
	for name, unlock := range map[string]func(*Mutex){"Unlock": (*Mutex).Unlock, "Release": (*Mutex).Release} {
		var l Mutex
		l.Init()
		require.True(t, l.TryLock())
		require.False(t, l.Wanted())
		served := make(chan bool)
		go func() {
			l.Lock()
			served <- l.Wanted()
			l.Unlock()
		}()
		require.Eventually(t, func() bool { return l.contenders.Load() == 1 }, time.Minute, time.Millisecond)
		assert.True(t, l.Wanted(), name)
		unlock(&l)
		assert.False(t, l.TryLock(), "%s: it must not pass the waiter", name)
		assert.False(t, <-served, "%s: a holder does not want the mutex from itself", name)
	}
}
