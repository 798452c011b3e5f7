package failover

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

func TestNearSeesPastTheWiresWrap(t *testing.T) {
	for _, base := range []Seq{Window, 1<<31 - 1, 1 << 32, 5<<32 - 3} {
		for _, offset := range []Seq{-Window, -1, 0, 7, Window} {
			assert.Equal(t, base+offset, base.Near(uint32(base+offset)))
		}
	}
}

func TestStreamSurvivesLossRepeatsAndReordering(t *testing.T) {
	const total = 3 * Window
	rng := rand.New(rand.NewPCG(1, 0))
	var out Outbox[Seq]
	var in Inbox[Seq]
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
		case Deliver:
			for ok := true; ok; n, ok = in.Pop() {
				got = append(got, n)
			}
		case Hold:
			in.Keep(n, n)
		case Repeat:
			repeats++
		case Impossible:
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
	assert.Equal(t, Impossible, in.Arrive(total+Window))
}

func TestRangesAgreeWithABitmap(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	var r Ranges
	for range 200 {
		r.Reset()
		have := make([]bool, 101)
		for range 60 {
			start := rng.IntN(100)
			end := min(100, start+rng.IntN(10))
			for r.Add(start, end); start < end; start++ {
				have[start] = true
			}
			require.Equal(t, slices.Index(have, false), r.Prefix())
		}
	}
}

// answer has one path answer a ping each tick, and returns when the other fails.
func answer(quick, slow *Health, from, until time.Duration) time.Duration {
	for now := from; now < until; now += Tick {
		slow.Ping(now)
		quick.Ping(now)
		quick.Pong(now)
		if slow.Overtake(now, quick); slow.Failing(now) {
			return now
		}
	}
	return -1
}

func TestAPathFailsOnlyWhenOvertaken(t *testing.T) {
	var quick, slow Health
	assert.Equal(t, 50*ms, answer(&quick, &slow, 0, time.Second))

	quick, slow = Health{}, NewHealth(0, 40*ms)
	assert.Equal(t, 160*ms, answer(&quick, &slow, 0, time.Second), "a long path gets four round trips")

	quick, slow = Health{}, Health{}
	assert.Negative(t, answer(&quick, &slow, 0, Tick))
	assert.Negative(t, answer(&quick, &slow, time.Hour, time.Hour+2*Tick), "the peer was stopped in between")
}

func TestReadmissionNeedsAnAnswerAndThenTheHoldDown(t *testing.T) {
	var h Health
	h.Ping(0)
	h.Shun(0, 100*ms)
	assert.False(t, h.Readmit(900*ms) || h.Condemned(900*ms))
	assert.True(t, h.Condemned(time.Second))
	h.Pong(time.Second)
	assert.False(t, h.Readmit(1099*ms) || h.Condemned(time.Hour))
	assert.True(t, h.Readmit(1100*ms))
	assert.False(t, h.Suspect())
}

func TestWatchdog(t *testing.T) {
	const timeout = 30 * time.Second
	var w Watchdog
	w.Gone(0)
	w.Observe(0, true)
	assert.False(t, w.Lost(time.Hour, timeout), "a path still reaches it")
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

func TestBackoffDoublesAndForgives(t *testing.T) {
	var b Backoff
	for _, want := range []time.Duration{0, 20, 40, 80, 160, 320, 640, 1000, 1000} {
		assert.Equal(t, want*ms, b.Fail(time.Second))
	}
	assert.Zero(t, b.Fail(time.Minute))
}
