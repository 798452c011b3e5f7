package shm

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// These put a frame into each gap between a reader's look and its turning away.

func (r *recorder) post(t *testing.T) {
	require.True(t, r.conn.Send(new(provider.Head), nil))
	r.conn.Flush()
}

// pollUntilInactive has the port stop polling its rings if it will, with no look at them and no sweep.
func (r *recorder) pollUntilInactive() {
	r.port.sweptAt = time.Now().Add(time.Hour)
	for range idlePolls + 1 {
		r.port.deactivateIdle()
	}
}

func TestARingStaysActiveWithAFrameInIt(t *testing.T) {
	a, b := connectRecorders(t)
	a.post(t)
	b.pollUntilInactive()
	b.port.Poll(false)
	assert.Equal(t, 1, b.frames)
}

func TestAPortDoesNotSleepOnAFrame(t *testing.T) {
	for _, inactive := range []bool{false, true} {
		a, b := connectRecorders(t)
		if inactive {
			b.pollUntilInactive()
		}
		a.post(t)
		_, idle := b.port.Arm()
		assert.False(t, idle, "inactive: %v", inactive)
	}
}

func TestASweepFindsAFrameWhoseDoorbellWasWiped(t *testing.T) {
	a, b := connectRecorders(t)
	b.pollUntilInactive()
	a.post(t)
	clear(b.port.doorbell.bytes)
	b.port.Poll(true)
	require.Zero(t, b.frames)
	b.port.sweptAt = time.Now().Add(-sweepEvery)
	b.port.Poll(true)
	assert.Equal(t, 1, b.frames)
}

func TestAReadWakesAPortThatSleeps(t *testing.T) {
	_, b := connectRecorders(t)
	b.port.Arm()
	b.conn.Read(make([]byte, 1), provider.Key{}, 1)
	assert.True(t, b.woken.Load())
}

// A refiller sends a frame for each that arrives, as a peer that floods would seem to.
type refiller struct {
	*recorder
	from *conn
}

func (r refiller) Frame(head *provider.Head, _ []byte) {
	r.frames++
	if r.frames < 10*ringLines {
		r.from.Send(head, nil)
	}
}

func TestAFloodDoesNotHoldUpAPoll(t *testing.T) {
	a, b := connectRecorders(t)
	b.conn.sink = refiller{b, a.conn}
	a.post(t)
	b.port.Poll(true)
	assert.Equal(t, ringLines, b.frames)
}
