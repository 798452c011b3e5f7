package sock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func newWaiter(t *testing.T) *Waiter {
	w, err := NewWaiter()
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

// wait returns how many events ended it, which for the deadline is none.
func wait(w *Waiter, atMost time.Duration) int {
	w.WakeIn(atMost)
	w.Wait()
	w.ClearFired()
	return w.fired
}

// The eventfd is never read, so this relies on each write to it being an edge.
func TestEachWakeEndsOneWait(t *testing.T) {
	w := newWaiter(t)
	for range 3 {
		w.Wake()
		assert.Equal(t, 1, wait(w, time.Minute))
		assert.Zero(t, wait(w, time.Millisecond))
	}
}

func TestAWatchFiresOnceAndCanBeRenewed(t *testing.T) {
	w := newWaiter(t)
	readable, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(readable)
	for range 3 {
		require.NoError(t, w.Watch(readable))
		assert.Equal(t, 1, wait(w, time.Minute))
		assert.Zero(t, wait(w, time.Millisecond))
	}
}
