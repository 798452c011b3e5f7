package bulk

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// pushes sends lone messages that take these times, and counts those that were pushed.
func pushes(t *tuner, size, messages int, pull, push time.Duration) (count int) {
	for range messages {
		t.begin(0, size)
		took := pull
		if t.method() == pushed {
			took = push
			count++
		}
		t.arrived(size)
		t.end(took)
	}
	return count
}

func TestItFollowsTheQuickerMethod(t *testing.T) {
	var tuner tuner
	const size, us = 64 << 10, time.Microsecond
	assert.Greater(t, pushes(&tuner, size, 1000, 10*us, 6*us), 970)
	assert.Less(t, pushes(&tuner, size, 1000, 10*us, 22*us), 30, "once the cores are moved apart")
	assert.Greater(t, pushes(&tuner, size, 1000, 10*us, 6*us), 1000-decay, "and together again")
	assert.Less(t, pushes(&tuner, maxTuned, 1000, 20*us, 30*us), 30, "each size has its own answer")
}

func TestOneInterruptionChangesNothing(t *testing.T) {
	var tuner tuner
	const size, us = 100 << 10, time.Microsecond
	pushes(&tuner, size, 30, 10*us, 6*us)
	pushes(&tuner, size, 1, 10*us, time.Hour)
	assert.Equal(t, 10, pushes(&tuner, size, 10, 10*us, 6*us))
}

func TestPageFaultsAreNotHeldAgainstPushing(t *testing.T) {
	var tuner tuner
	const size, us = 64 << 10, time.Microsecond
	pushes(&tuner, size, 2+warmUp/size, 10*us, 200*us)
	assert.Equal(t, 50, pushes(&tuner, size, 50, 10*us, 6*us))
}
