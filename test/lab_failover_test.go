//go:build lab

package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A fault breaks a rail, and returns its mend, which checks that the fault bit.
type fault func(r rig, rail int) (mend func())

var faults = map[string]fault{
	"link down at a": func(r rig, rail int) func() { return linkDown(r, rail, r.A) },
	"link down at b": func(r rig, rail int) func() { return linkDown(r, rail, r.B) },
	"silent to a":    func(r rig, rail int) func() { return silence(r, rail, r.A) },
	"silent to b":    func(r rig, rail int) func() { return silence(r, rail, r.B) },
	"silent to both": func(r rig, rail int) func() { return silence(r, rail, r.A, r.B) },
}

func linkDown(r rig, rail int, at lab.Host) (mend func()) {
	r.Down(rail, at)
	return func() {
		assert.Positive(r.t, r.path(rail).Failovers)
		r.Up(rail)
	}
}

func silence(r rig, rail int, toward ...lab.Host) (mend func()) {
	r.Drop(rail, toward...)
	return func() { assert.Positive(r.t, r.Pass(rail), "packets lost") }
}

func forEachFault(t *testing.T, test func(*testing.T, fault)) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) { test(t, fault) })
	}
}

// Breaking each rail in turn is sure to hit the one that small messages take.
func TestAStreamOutlivesEachRailInTurn(t *testing.T) {
	const readmission = 3*time.Second + grace
	forEachFault(t, func(t *testing.T, breakRail fault) {
		r := newRig(t, equalRails(t, 2))
		streams := r.startStriped(0, 1)
		for rail := range 2 {
			mend := breakRail(r, rail)
			r.awaitActive(1 - rail)
			assert.Less(t, streams.advance(8*mib), stallLimit)
			if rail == 0 { // one is mended after it is given up, and one most likely before
				r.awaitState(rail, fabric.PathDown)
			}

			mend()
			assert.Less(t, r.awaitActive(0, 1), readmission)
			r.awaitPayload(r.A, rail)
			r.awaitPayload(r.B, rail)
		}
		r.finish(streams)
	})
}

func TestARailThatDiedWhileIdleHoldsNothingUp(t *testing.T) {
	for rail := range 2 {
		t.Run(lab.Device(rail), func(t *testing.T) {
			r := newRig(t, equalRails(t, 2))
			r.awaitActive(0, 1)
			mend := silence(r, rail, r.A, r.B)
			start := time.Now()
			startDuplex(r.a, r.b, lab.Workload{Sizes: []int{8}, Count: 1}).finish()
			converse(r.a, r.b)
			assert.Less(t, time.Since(start), 2*stallLimit)
			mend()
		})
	}
}

func TestAGoodbyeGetsRoundASilentRail(t *testing.T) {
	for rail := range 2 {
		t.Run(lab.Device(rail), func(t *testing.T) {
			r := newRig(t, equalRails(t, 2))
			r.awaitActive(0, 1)
			mend := silence(r, rail, r.A, r.B)
			last := lab.StartSending(r.a, r.b, lab.Workload{Sizes: []int{8, kib}, Count: 100})
			require.NoError(t, last.SendErr())

			start := time.Now()
			require.NoError(t, r.a.Close())
			assert.Less(t, time.Since(start), stallLimit)
			last.StartReceiving()
			require.NoError(t, last.ReceiveErr())
			assert.Equal(t, 100, last.Received().Messages)
			assert.ErrorIs(t, sendUnanswered.Start(r.b, r.a.Token).Err(), fabric.ErrPeerClosed)
			mend()
		})
	}
}

func TestAStreamOutlivesResets(t *testing.T) {
	for _, rails := range [][]int{{0}, {0, 1}} {
		t.Run(fmt.Sprint(len(rails), " rails"), func(t *testing.T) {
			r := newRig(t, equalRails(t, len(rails)))
			streams := r.startStriped(rails...)
			for _, host := range []lab.Host{r.A, r.B} {
				for _, rail := range rails {
					before := r.path(rail).Failovers
					require.Positive(t, r.Reset(rail, host), "ss -K needs a kernel with CONFIG_INET_DIAG_DESTROY")
					assert.Less(t, streams.advance(8*mib), stallLimit)
					r.awaitActive(rails...)
					r.awaitPayload(r.A, rail)
					assert.Greater(t, r.path(rail).Failovers, before)
				}
			}
			r.finish(streams)
		})
	}
}

func TestAFlappingRailIsUsedOnceItSettles(t *testing.T) {
	dice := newDice(t)
	r := newRig(t, equalRails(t, 2))
	streams := r.startStriped(0, 1)
	for range 10 {
		r.Down(0, r.A)
		dice.dawdle(300 * time.Millisecond)
		r.Up(0)
		dice.dawdle(300 * time.Millisecond)
		assert.Less(t, streams.advance(1), stallLimit)
	}
	assert.Positive(t, r.path(0).Failovers)

	settled := time.Now()
	r.awaitActive(0, 1)
	r.awaitPayload(r.A, 0, 1)
	assert.Less(t, time.Since(settled), 30*time.Second)
	r.finish(streams)
}

func TestASingleRailResumesAfterAnOutage(t *testing.T) {
	const outage = 1500 * time.Millisecond // longer than a path is kept in doubt
	forEachFault(t, func(t *testing.T, breakRail fault) {
		t.Parallel()
		r := newRig(t, equalRails(t, 1))
		streams := r.startStriped(0)
		mend := breakRail(r, 0)
		time.Sleep(outage)
		mend()
		assert.Greater(t, streams.advance(8*mib), outage/2)
		r.finish(streams)
	})
}

func TestWithEveryRailDownOperationsFailAfterThePeerTimeout(t *testing.T) {
	const timeout = 2 * time.Second
	forEachFault(t, func(t *testing.T, breakRail fault) {
		t.Parallel()
		r := newRig(t, equalRails(t, 2), peerTimeout(timeout))
		streams := r.startStriped(0, 1)
		stranded := strandOperations.Start(r.a, r.b.Token)
		stranded.AwaitStep()

		mendFirst := breakRail(r, 0)
		cut := time.Now()
		mendSecond := breakRail(r, 1)
		failures := stranded.Wait()
		assert.WithinRange(t, time.Now(), cut.Add(timeout*9/10), cut.Add(timeout+grace))
		for _, failure := range failures {
			require.Contains(t, failure, lab.Device(0))
			require.Contains(t, failure, lab.Device(1))
		}
		for _, stream := range []*lab.Stream{streams.out, streams.back} {
			assert.ErrorIs(t, stream.SendErr(), fabric.ErrPeerLost)
			assert.ErrorIs(t, stream.ReceiveErr(), fabric.ErrPeerLost)
		}

		mendFirst()
		mendSecond()
		require.NoError(t, r.a.Connect(r.b), "a loss is final only for the old Peer")
		converse(r.a, r.b)
	})
}

func TestAnIdlePeerOutOfReachIsLostToo(t *testing.T) {
	const timeout = 2 * time.Second
	r := newRig(t, equalRails(t, 1), peerTimeout(timeout))
	receiving := receiveWholeOrNothing.Start(r.b, r.a.Token)
	receiving.AwaitStep()

	mend := silence(r, 0, r.A, r.B)
	cut := time.Now()
	assert.ErrorIs(t, receiving.Err(), fabric.ErrPeerLost)
	assert.Less(t, time.Since(cut), timeout+grace)
	mend()
}

func TestPathsTellTheStoryOfAFailure(t *testing.T) {
	r := newRig(t, equalRails(t, 2))
	streams := r.startStriped(0, 1)
	healthy := r.path(1)
	assert.Equal(t, "tcp", healthy.Provider)
	assert.Equal(t, lab.Device(1), healthy.RemoteDevice)
	assert.Greater(t, min(healthy.BytesSent, healthy.BytesReceived), uint64(mib))
	assert.Positive(t, healthy.RTT)

	mend := silence(r, 1, r.A, r.B)
	r.awaitState(1, fabric.PathDown)
	failed := r.path(1)
	assert.Greater(t, failed.Failovers, healthy.Failovers)
	assert.NotEmpty(t, failed.Err)
	assert.Equal(t, lab.Device(0), r.a.Paths(r.b)[0].Device, "the best path comes first")
	assert.NotEmpty(t, r.a.Logged("level=WARN", lab.Device(1)))

	mend()
	r.awaitPayload(r.A, 1)
	assert.Greater(t, r.path(1).BytesSent, failed.BytesSent, "counts run on across a reconnection")
	assert.LessOrEqual(t, int64(r.path(1).BytesSent), r.Sent(1, r.A)+8*mib, "the kernel saw less")

	var states []fabric.PathState
	for _, change := range r.a.PathChanges(lab.Device(1)) {
		states = append(states, change.State)
	}
	down := slices.Index(states, fabric.PathDown)
	require.GreaterOrEqual(t, down, 2, "states: %v", states)
	assert.Equal(t, []fabric.PathState{fabric.PathActive, fabric.PathSuspect}, states[down-2:down])
	assert.Contains(t, states[down:], fabric.PathActive)
	r.finish(streams)
}
