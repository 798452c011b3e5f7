package common

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

type waiter struct {
	WaitEntry
	resume func()
}

func (w *waiter) Resume() { w.resume() }

func TestAWaitQueueGivesEachOneTurnAndRotates(t *testing.T) {
	var waiters WaitQueue
	var turns string
	for _, name := range []string{"a", "b", "c"} {
		w := new(waiter)
		w.resume = func() {
			turns += name
			assert.False(t, w.Queued())
			waiters.Add(w)
		}
		waiters.Add(w)
		waiters.Add(w)
		assert.True(t, w.Queued())
	}
	waiters.Resume()
	waiters.Resume()
	assert.Equal(t, "bca"+"cab", turns)
}
