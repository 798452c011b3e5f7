package bench

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// bothSides runs a function in each role, and closes that side when it returns.
func bothSides(t *testing.T, side func(context.Context, *fabric.Endpoint, *fabric.Peer, Role) error) (errs [2]error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var endpoints [2]*fabric.Endpoint
	for i := range endpoints {
		endpoint, err := fabric.Open(fabric.Config{Provider: "shm"})
		require.NoError(t, err)
		defer endpoint.Close()
		endpoints[i] = endpoint
	}
	var peers [2]*fabric.Peer
	var err error
	peers[Sender], err = endpoints[Sender].Connect(ctx, endpoints[Receiver].Addr())
	require.NoError(t, err)
	peers[Receiver], err = endpoints[Receiver].Accept(ctx)
	require.NoError(t, err)

	var sides sync.WaitGroup
	for role, peer := range peers {
		sides.Go(func() {
			defer peer.Close()
			errs[role] = side(ctx, endpoints[role], peer, Role(role))
		})
	}
	sides.Wait()
	return errs
}

func TestBothSidesGetTheSameFigures(t *testing.T) {
	plans := [2]Plan{Sender: {Sizes: []int{0, 13, 100_000}, Iters: 10}, Receiver: {Window: 4, Verify: true}}
	var results [2][]Result
	errs := bothSides(t, func(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role Role) error {
		return Run(ctx, endpoint, peer, role, plans[role], func(plan Plan, r Result) error {
			assert.Equal(t, Plan{Sizes: plans[Sender].Sizes, Iters: 10, Window: 4, Verify: true}, plan)
			r.Paths = nil // each side has its own
			results[role] = append(results[role], r)
			return nil
		})
	})
	require.NoError(t, errors.Join(errs[:]...))
	require.Len(t, results[Sender], 3)
	assert.Equal(t, results[Sender], results[Receiver])
	for _, r := range results[Sender] {
		assert.Equal(t, 10, r.RoundTrips)
		assert.Equal(t, 12, r.Messages, "whole windows")
		assert.Positive(t, r.Latency)
		assert.Positive(t, r.Rate)
	}
}

func TestOneSidesFailureReachesTheOther(t *testing.T) {
	for _, failing := range []Role{Sender, Receiver} {
		errFull := errors.New("the disk is full")
		errs := bothSides(t, func(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role Role) error {
			return Run(ctx, endpoint, peer, role, Plan{Iters: 1}, func(Plan, Result) error {
				if role == failing {
					return errFull
				}
				return nil
			})
		})
		assert.ErrorIs(t, errs[failing], errFull)
		assert.EqualError(t, errs[failing^1], `the other side failed: "the disk is full"`)
	}
}

func TestBothLoopsVerify(t *testing.T) {
	for _, test := range []Test{Latency, Bandwidth} {
		errs := bothSides(t, func(ctx context.Context, _ *fabric.Endpoint, peer *fabric.Peer, role Role) error {
			traffic := newTraffic(peer, role, Plan{Window: 2, Verify: true}, 8)
			traffic.verifier.sent++ // as if a message had been lost
			if test == Latency {
				return traffic.pingPong(ctx, 1)
			}
			return traffic.stream(ctx, 1)
		})
		assert.ErrorContains(t, errs[Receiver], "verify: message 1 ", test)
	}
}

func TestVerifierNoticesEveryByte(t *testing.T) {
	const size = 21
	first := make([]byte, size)
	newVerifier(Sender, size).fill(first)
	require.NoError(t, newVerifier(Receiver, size).check(first))

	for at := range first {
		first[at] ^= 1
		assert.Error(t, newVerifier(Receiver, size).check(first), "offset %d", at)
		first[at] ^= 1
	}
	assert.ErrorContains(t, newVerifier(Receiver, size).check(first[:20]), "has 20 bytes, not 21")
	assert.Error(t, newVerifier(Sender, size).check(first), "its own message")
	twice := newVerifier(Receiver, size)
	require.NoError(t, twice.check(first))
	assert.Error(t, twice.check(first), "a duplicate")
}

func TestSharesCountOnlyTheTestsBytes(t *testing.T) {
	before := []fabric.PathInfo{{Device: "a", BytesSent: 1000}, {Device: "b", BytesReceived: 10}}
	after := []fabric.PathInfo{{Device: "b", BytesSent: 50, BytesReceived: 20}, {Device: "new", BytesSent: 15}, {Device: "a", BytesSent: 1025}}
	assert.Equal(t, []Path{{Device: "b", Share: 0.6}, {Device: "new", Share: 0.15}, {Device: "a", Share: 0.25}}, shares(before, after))
	assert.Equal(t, []Path{{Device: "a"}, {Device: "b"}}, shares(before, before))
	assert.Equal(t, []Path{{Retransmits: 3}}, shares([]fabric.PathInfo{{Retransmits: 4}}, []fabric.PathInfo{{Retransmits: 7}}))
}

func TestPlansThatDisagree(t *testing.T) {
	_, err := Plan{Test: Latency, Sizes: []int{8}, Iters: 1, Window: 2}.merge(Plan{Test: Bandwidth, Sizes: []int{9}, Iters: 3, Window: 4, Verify: true})
	for _, want := range []string{"the test is lat here and bw", "--size is [8] here and [9]", "--iters is 1 here and 3", "--window is 2 here and 4"} {
		assert.ErrorContains(t, err, want)
	}
}

func TestABufferRingWrapsOnlyAfterTheCacheIsPassed(t *testing.T) {
	c := newBufferRing(100_001, DefaultWindow)
	first, between := c.next(), 0
	for buf := c.next(); &buf[0] != &first[0]; buf = c.next() {
		require.Len(t, buf, len(first))
		between += len(buf)
	}
	assert.Greater(t, between, bufferRingSize*9/10)
}

func TestOneSidesChoiceOfBuffersRunsBothLoops(t *testing.T) {
	for _, want := range []Plan{{Rotate: true}, {Register: true}} {
		errs := bothSides(t, func(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role Role) error {
			ours := Plan{Sizes: []int{100}, Iters: 10, Rotate: want.Rotate && role == Sender, Register: want.Register && role == Sender}
			return Run(ctx, endpoint, peer, role, ours, func(plan Plan, r Result) error {
				assert.Equal(t, want, Plan{Rotate: plan.Rotate, Register: plan.Register})
				assert.Positive(t, r.Latency*r.Rate)
				return nil
			})
		})
		assert.NoError(t, errors.Join(errs[:]...))
	}
}
