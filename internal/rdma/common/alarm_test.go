package common

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARepeatingAlarmAllocatesNothing(t *testing.T) {
	woken := make(chan struct{}, 1)
	calls, poller, drains := CallQueue{Wake: func() { woken <- struct{}{} }}, Poller{stopped: true}, 0
	drained := func() { drains++ }
	alarm := NewAlarm(&calls, 0, func() { poller.AfterDrain(drained) })
	const runs = 100
	assert.Zero(t, testing.AllocsPerRun(runs, func() {
		alarm.Set()
		<-woken
		calls.Run()
		poller.Poll()
	}))
	assert.Equal(t, runs+1, drains)
}
