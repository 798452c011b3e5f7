package latch

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneHolderAtATime(t *testing.T) {
	var l Latch
	l.Init()
	const workers, turns = 8, 20_000
	var count int
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for turn := range turns {
				letGo := l.Release
				if !l.TryLock() {
					l.Lock()
					letGo = l.Unlock
				}
				seen := count
				if turn%1000 == 0 {
					runtime.Gosched()
				}
				count = seen + 1
				letGo()
			}
		})
	}
	all.Wait()
	assert.Equal(t, workers*turns, count)
	assert.True(t, l.TryLock(), "the crowd has gone")
}

func TestAWaiterIsSeenAndServedFirst(t *testing.T) {
	for name, letGo := range map[string]func(*Latch){"Unlock": (*Latch).Unlock, "Release": (*Latch).Release} {
		var l Latch
		l.Init()
		require.True(t, l.TryLock())
		require.False(t, l.Wanted())
		served := make(chan bool)
		go func() {
			l.Lock()
			served <- l.Wanted()
			l.Unlock()
		}()
		require.Eventually(t, func() bool { return l.crowd.Load() == 1 }, time.Minute, time.Millisecond)
		assert.True(t, l.Wanted(), name)
		letGo(&l)
		assert.False(t, l.TryLock(), "%s: it must not pass the waiter", name)
		assert.False(t, <-served, "%s: a holder does not want the latch from itself", name)
	}
}
