package job

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func outcome(ctx context.Context, r Request) error {
	_, err := r.Wait(ctx)
	return err
}

// tryPosted has every posted collective in flight at once. Rank r's block is all r+1.
func tryPosted(size, root, length int) func(context.Context, *Group) error {
	fill := func(value, blocks int) []byte { return bytes.Repeat([]byte{byte(value)}, blocks*length) }
	cut := func(data []byte) [][]byte { return slices.Collect(slices.Chunk(data, length)) }
	each := slices.Concat(listOf(size, func(rank int) []byte { return fill(rank+1, 1) })...)
	sum := fill(size*(size+1)/2, 1)
	return func(ctx context.Context, g *Group) error {
		mine, mineForEach := fill(g.Rank()+1, 1), fill(g.Rank()+1, size)
		var requests []Request
		var got, want [][]byte
		post := func(result []byte, onlyRoot bool, start func(out []byte) Request) {
			out := make([]byte, len(result))
			requests = append(requests, start(out))
			if !onlyRoot || g.Rank() == root {
				got, want = append(got, out), append(want, result)
			}
		}
		post(sum, false, func(out []byte) Request { return PostAllreduce(g, Sum, mine, out) })
		post(sum, true, func(out []byte) Request { return PostReduce(g, root, Sum, mine, out) })
		post(sum, false, func(out []byte) Request { return PostReduceScatter(g, Sum, mineForEach, out) })
		post(nil, false, func([]byte) Request { return g.PostBarrier() })
		post(fill(root+1, 1), false, func(out []byte) Request { return g.PostBroadcast(root, append(out[:0], mine...)) })
		post(mine, false, func(out []byte) Request { return g.PostScatter(root, each, out) })
		post(each, true, func(out []byte) Request { return g.PostGather(root, mine, out) })
		post(each, false, func(out []byte) Request { return g.PostAllgather(mine, out) })
		post(each, false, func(out []byte) Request { return g.PostAlltoall(mineForEach, out) })
		post(each, true, func(out []byte) Request { return g.PostGatherv(root, mine, cut(out)) })
		post(each, false, func(out []byte) Request { return g.PostAllgatherv(mine, cut(out)) })
		post(each, false, func(out []byte) Request { return g.PostAlltoallv(cut(mineForEach), cut(out)) })
		if g.Rank()%2 == 1 {
			slices.Reverse(requests)
		}
		var err error
		for _, request := range requests {
			err = errors.Join(err, outcome(ctx, request))
		}
		if err == nil { // a Wait for what has ended does not look at its context
			err = g.Barrier(ctx)
		}
		return check(err, slices.EqualFunc(got, want, bytes.Equal))
	}
}

func awaitRunning(t *testing.T, g *Group) {
	eventually(t, "a collective is running", func() bool { return g.coll.phase.Load()%2 == 1 })
}

// Rank 0 makes no call between posting and the others' success, which needs its part.
func TestPostedCollectivesAdvanceWithoutTheProgram(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	small, large := []int{1}, slices.Repeat([]int{1}, 1<<17)
	requests := []Request{PostAllreduce(worlds[0], Sum, large, large), PostAllreduce(worlds[0], Sum, small, small)}
	assert.False(t, requests[0].Done())
	allSucceed(t, worlds[1:], func(g *Group) error {
		small, large := []int{1}, slices.Repeat([]int{1}, 1<<17)
		return errors.Join(Allreduce(ctx, g, Sum, large, large), Allreduce(ctx, g, Sum, small, small))
	})
	eventually(t, "the second is done", requests[1].Done)
	for _, request := range requests {
		request.Cancel() // too late, and so harmless
		require.NoError(t, outcome(ctx, request))
	}
	assert.Equal(t, []int{3, 3}, []int{small[0], large[len(large)-1]})
	allSucceed(t, worlds, barrierIn(ctx))
}

func TestBlockingCollectiveFollowsThosePosted(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	allSucceed(t, worlds, func(g *Group) error {
		for range 50 {
			value := []int{1}
			posted := []Request{PostAllreduce(g, Sum, value, value), g.PostBarrier(), PostAllreduce(g, Sum, value, value)}
			var waiting sync.WaitGroup
			for _, request := range posted {
				waiting.Go(func() { assert.NoError(t, outcome(ctx, request)) })
			}
			err := Allreduce(ctx, g, Sum, value, value)
			waiting.Wait()
			if err != nil || value[0] != 27 {
				return check(err, false)
			}
		}
		return nil
	})
}

func TestStaleRequestDoesNotTouchTheNextCollective(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	old := worlds[0].PostBarrier()
	require.NoError(t, worlds[1].Barrier(ctx))
	require.NoError(t, outcome(ctx, old))
	next := worlds[0].PostBarrier()
	require.Same(t, old.collective, next.collective)
	old.Cancel()
	assert.True(t, old.Done())
	require.ErrorIs(t, outcome(ctx, old), fabric.ErrStale)
	require.NoError(t, worlds[1].Barrier(ctx))
	require.NoError(t, outcome(ctx, next))
}

func TestCancelFailsEveryCollectiveInFlightEverywhere(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	requests := []Request{worlds[0].PostBarrier(), worlds[1].PostBarrier(), worlds[1].PostBarrier()}
	requests[2].Cancel()
	for _, request := range requests {
		err := outcome(ctx, request)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, failedRankOf(t, err))
	}
	_ = worlds[2].Barrier(ctx) // the others may have done their part in the first
	require.ErrorIs(t, worlds[2].Barrier(ctx), context.Canceled)

	alone := worlds[0].Self()
	alone.PostBarrier().Cancel()
	require.NoError(t, alone.Barrier(ctx))
}

func TestDeadlineOfAWaitNamesTheMissingRanks(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4)
	members := without(worlds, 2)
	var requests []Request
	for _, g := range members {
		requests = append(requests, g.PostBarrier(), g.PostBarrier())
		awaitRunning(t, g)
	}
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	errs := []error{outcome(brief, requests[1])}
	for _, request := range slices.Delete(requests, 1, 2) {
		errs = append(errs, outcome(ctx, request))
	}
	for _, err := range errs {
		require.ErrorIs(t, err, context.DeadlineExceeded)
		broken, _ := errors.AsType[*BrokenError](err)
		assert.Equal(t, []int{2}, broken.Missing())
	}
}

func TestCloseEndsPostedCollectives(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	for range 10 {
		members := firstRanks(ctx, t, worlds, 3)
		first, second, other := members[0].PostBarrier(), members[0].PostBarrier(), members[1].PostBarrier()
		awaitRunning(t, members[0])
		members[0].stop() // Close, in which the collective fails before the others are told
		require.ErrorIs(t, outcome(ctx, first), fabric.ErrClosed)
		require.NoError(t, members[0].leave())
		require.ErrorIs(t, outcome(ctx, second), fabric.ErrClosed)
		require.ErrorIs(t, outcome(ctx, other), fabric.ErrPeerClosed)
	}
}
