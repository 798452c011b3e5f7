package doze

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func newBed(t *testing.T) *Bed {
	b, err := New()
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// sleep returns how many events ended it, which for the deadline is none.
func sleep(b *Bed, atMost time.Duration) int {
	b.WakeIn(atMost)
	b.Sleep()
	b.Rise()
	return b.fired
}

// The bell is never read, so this relies on each write to an eventfd being an edge.
func TestEachWakeEndsOneSleep(t *testing.T) {
	b := newBed(t)
	for range 3 {
		b.Wake()
		assert.Equal(t, 1, sleep(b, time.Minute))
		assert.Zero(t, sleep(b, time.Millisecond))
	}
}

func TestAWatchLapsesAndCanBeRenewed(t *testing.T) {
	b := newBed(t)
	readable, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(readable)
	for range 3 {
		require.NoError(t, b.Watch(readable))
		assert.Equal(t, 1, sleep(b, time.Minute))
		assert.Zero(t, sleep(b, time.Millisecond))
	}
}
