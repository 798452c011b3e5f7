package failover

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/schedule"
)

const ms = time.Millisecond

func TestNearSeesPastTheWiresWrap(t *testing.T) {
	for _, base := range []Seq{window, 1<<31 - 1, 1 << 32, 5<<32 - 3} {
		for _, offset := range []Seq{-window, -1, 0, 7, window} {
			assert.Equal(t, base+offset, base.Near(uint32(base+offset)))
		}
	}
}

func TestStreamSurvivesLossRepeatsAndReordering(t *testing.T) {
	const total = 3 * window
	rng := rand.New(rand.NewPCG(1, 0))
	var out outbox[Seq]
	var in inbox[Seq]
	var flying, got []Seq
	for n := range Seq(total) {
		out.Add(n)
	}
	for repeats := 0; len(got) < total || repeats == 0; {
		for f, n := out.Peek(); f != nil && len(flying) < 50; f, n = out.Peek() {
			require.Equal(t, n, *f)
			flying = append(flying, n)
			out.Advance()
		}
		require.NotEmpty(t, flying)
		i := rng.IntN(len(flying))
		n := flying[i]
		flying = slices.Delete(flying, i, i+1)
		switch in.Arrive(n) {
		case inOrder:
			for ok := true; ok; n, ok = in.Pop() {
				got = append(got, n)
			}
		case early:
			in.Keep(n, n)
		case repeated:
			repeats++
		case beyondWindow:
			t.Fatal("the sender went past its window")
		}
		require.True(t, out.Ack(in.Next()))
		for ok := true; ok; {
			_, ok = out.Release(out.Acked())
		}
		if rng.IntN(500) == 0 {
			flying = flying[:len(flying)/2]
			out.Rewind()
		}
	}
	require.Len(t, got, total)
	assert.True(t, slices.IsSorted(got))
	assert.False(t, out.Ack(total+1))
	assert.Equal(t, beyondWindow, in.Arrive(total+window))
}

// answer has one connection answer a ping each tick, and returns when the other fails.
func answer(quick, slow *health, from, until time.Duration) time.Duration {
	for now := from; now < until; now += schedule.Tick {
		if !slow.Pinging() {
			slow.Ping(now)
		}
		quick.Ping(now)
		quick.Pong(now)
		slow.Overtake(now, quick)
		if slow.Failing(now) {
			return now
		}
	}
	return -1
}

func TestAPathFailsOnlyWhenOvertaken(t *testing.T) {
	var quick, slow health
	assert.Equal(t, 50*ms, answer(&quick, &slow, 0, time.Second))

	quick, slow = health{}, newHealth(0, 40*ms)
	assert.Equal(t, 160*ms, answer(&quick, &slow, 0, time.Second), "a long connection gets four round trips")

	quick, slow = health{}, health{}
	assert.Negative(t, answer(&quick, &slow, 0, schedule.Tick))
	assert.Negative(t, answer(&quick, &slow, time.Hour, time.Hour+2*schedule.Tick), "the peer was stopped in between")
}

func TestReadmissionNeedsAnAnswerAndThenTheHoldDown(t *testing.T) {
	var h health
	h.Ping(0)
	h.MarkSuspect(0, 100*ms)
	assert.False(t, h.Recovered(900*ms) || h.Dead(900*ms))
	assert.True(t, h.Dead(time.Second))
	h.Pong(time.Second)
	assert.False(t, h.Recovered(1099*ms) || h.Dead(time.Hour))
	assert.True(t, h.Recovered(1100*ms))
	h.Readmit()
	assert.False(t, h.Suspect())
}

func TestWatchdog(t *testing.T) {
	const timeout = 30 * time.Second
	var w watchdog
	w.Gone(0)
	w.Observe(0, true)
	assert.False(t, w.Lost(time.Hour, timeout), "a connection still reaches it")
	w.Observe(time.Second, false)
	assert.False(t, w.Lost(1299*ms, timeout))
	assert.True(t, w.Lost(1300*ms, timeout))

	w.Alive()
	w.Observe(2*time.Second, false)
	w.Observe(20*time.Second, false)
	assert.False(t, w.Lost(31*time.Second, timeout))
	assert.True(t, w.Lost(32*time.Second, timeout))

	w.Gone(25 * time.Second)
	assert.False(t, w.Lost(25*time.Second, timeout), "the grace runs from the evidence, not from the outage")
}

func TestOnlyFreshConnectionsThatKeepFailingMakeAStall(t *testing.T) {
	const timeout = 3 * time.Second
	var s stall
	for at := time.Second; at <= 4*time.Second; at += time.Second {
		assert.False(t, s.Exceeds(timeout))
		s.Fail(at, at-500*ms)
	}
	assert.True(t, s.Exceeds(timeout))
	s.Progress()
	assert.False(t, s.Exceeds(timeout))

	for at := time.Minute; at < time.Hour; at += time.Minute {
		s.Fail(at, 0)
	}
	assert.False(t, s.Exceeds(timeout), "the peer has made no handshake, so it may be stopped")
}
