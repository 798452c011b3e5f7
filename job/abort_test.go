package job

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func without(members []*Group, ranks ...int) []*Group {
	return slices.DeleteFunc(slices.Clone(members), func(g *Group) bool { return slices.Contains(ranks, g.Rank()) })
}

func failedRankOf(t *testing.T, err error) int {
	t.Helper()
	broken, ok := errors.AsType[*BrokenError](err)
	require.True(t, ok, "%v", err)
	return broken.Rank
}

func TestEveryCollectiveFailsEverywhereWithoutAMember(t *testing.T) {
	ctx, worlds, random := patient(t), startJob(t, 11), rand.New(rand.NewPCG(4, 5))
	for _, trial := range trials {
		for _, length := range trial.lengths {
			size := 3 + random.IntN(len(worlds)-2)
			members, gone := firstRanks(ctx, t, worlds, size), random.Perm(size)[:1+random.IntN(2)]
			for _, rank := range gone {
				require.NoError(t, members[rank].Close())
			}
			run := trial.prepare(size, random.IntN(size), length)
			for _, err := range allFail(t, without(members, gone...), fabric.ErrPeerClosed, func(g *Group) error { return run(ctx, g) }) {
				assert.Contains(t, gone, failedRankOf(t, err))
			}
		}
	}
	allSucceed(t, worlds, barrierIn(ctx))
}

// A countdownContext ends once it has been consulted so many times.
type countdownContext struct {
	context.Context
	cancel context.CancelFunc
	looks  atomic.Int64
}

func (f *countdownContext) Err() error {
	if f.looks.Add(-1) < 0 {
		f.cancel()
	}
	return f.Context.Err()
}

func TestGivingUpPartWayHangsNobody(t *testing.T) {
	ctx, worlds, random := patient(t), startJob(t, 7), rand.New(rand.NewPCG(6, 7))
	for _, trial := range trials {
		for _, length := range trial.lengths[len(trial.lengths)/2:] {
			size := 4 + random.IntN(4)
			members, quitters := firstRanks(ctx, t, worlds, size), random.Perm(size)[:2]
			run, looks := trial.prepare(size, random.IntN(size), length), random.Int64N(40)
			completed := make([]int, size)
			allFail(t, members, context.Canceled, func(g *Group) error {
				own := ctx
				if slices.Contains(quitters, g.Rank()) {
					f := new(countdownContext)
					f.Context, f.cancel = context.WithCancel(ctx)
					defer f.cancel()
					f.looks.Store(looks)
					own = f
				}
				for ; ; completed[g.Rank()]++ {
					if err := run(own, g); err != nil {
						return err
					}
				}
			})
			assert.LessOrEqual(t, slices.Max(completed)-slices.Min(completed), 1)
		}
	}
}

// With ranks 1 and 2 gone, the cube no longer joins 0 and 3, which wait for each other
// off it. The two have passed the opening, so neither is known to have failed before.
func TestAbortReachesAPartnerThatTheCubeDoesNot(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4)
	calls := make([]call, len(worlds))
	together(worlds, func(g *Group) {
		c := &calls[g.Rank()]
		c.begin(ctx, g, sign(kindAlltoall, 0, 0, 0))
		c.offCubePeers = allMembers
		c.synchronize()
	})
	together(worlds[1:3], func(g *Group) { g.Close() })
	allFail(t, without(worlds, 1, 2), fabric.ErrPeerClosed, func(g *Group) error {
		c := &calls[g.Rank()]
		if g.Rank() == 0 {
			c.recv(1, nil)
		} else {
			c.send(0, make([]byte, 1<<20))
		}
		return c.end()
	})
}

func TestFailureDoesNotWaitForRanksThatAreBusy(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 8)
	allSucceed(t, worlds, barrierIn(ctx))
	require.NoError(t, worlds[7].Close())
	// Only rank 6 needs rank 7, and rank 0 hears through two that are in no collective.
	allFail(t, []*Group{worlds[0], worlds[6]}, fabric.ErrPeerClosed, barrierIn(ctx))
	for _, late := range worlds[1:6] {
		err := late.Barrier(ctx)
		require.ErrorIs(t, err, fabric.ErrPeerClosed)
		assert.Equal(t, 7, failedRankOf(t, err))
	}
}

func TestAbortSparesAnEarlierCollective(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	worlds[0].coll.recordAbort(abort{seq: 1, member: 1, cause: causeOther})
	allSucceed(t, worlds, barrierIn(ctx))
	require.Error(t, worlds[0].Barrier(ctx))
}

func TestMalformedNoticesAreIgnored(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	notices := worlds[0].process.notices
	peer, err := worlds[0].Peer(1)
	require.NoError(t, err)
	for _, n := range []notice{
		{Kind: noticeAbort, Member: 2},
		{Kind: noticeLeft, Member: -1},
		{Kind: noticeAbort, Cause: causeClosedHere},
		{Kind: noticeAbort, About: 99},
		{Kind: noticeContact, Member: 2},
		{Kind: noticeAbandoned, Member: -1},
		{Kind: noticeShrink},
		{Kind: noticeShrink, Number: noSeq},
		{Kind: 99},
	} {
		notices.send(peer, n, nil)
	}
	for _, length := range []int{3, 1 << 20} {
		require.NoError(t, notices.space.Send(ctx, peer, 0, noise(1, length)))
	}
	require.NoError(t, notices.ping(ctx, peer))
	allSucceed(t, worlds, barrierIn(ctx))
}

func TestBrokenGroupStillSendsAndMakesSubgroups(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4, overTCP)
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, worlds[2].Barrier(brief), context.DeadlineExceeded)
	for range 2 {
		errs := allFail(t, worlds, context.DeadlineExceeded, barrierIn(ctx))
		assert.EqualError(t, errs[1], "weft: barrier: the group was broken by ranks 0-1, 3, which did not make the call in time: context deadline exceeded")
	}
	require.NoError(t, worlds[2].Send(ctx, 1, 0, nil))
	_, err := worlds[1].Recv(ctx, 2, 0, nil)
	require.NoError(t, err)
	allSucceed(t, firstRanks(ctx, t, worlds, 4), barrierIn(ctx))
}

func TestMismatchesReachEveryRank(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	broadcast := func(root, length int) func(*Group) error {
		return func(g *Group) error { return g.Broadcast(ctx, root, make([]byte, length)) }
	}
	sum := func(count int) func(*Group) error {
		return func(g *Group) error { return Allreduce(ctx, g, Sum, make([]int64, count), make([]int64, count)) }
	}
	gather := func(g *Group) error { return g.Gather(ctx, g.Rank(), make([]byte, 1<<16), make([]byte, 5<<16)) }
	sumFloats := func(g *Group) error { return Allreduce(ctx, g, Sum, []float64{0}, []float64{0}) }
	scatter := func(root int) func(*Group) error {
		return func(g *Group) error { return g.Scatter(ctx, root, make([]byte, 5), make([]byte, 1)) }
	}
	sumBits := func(op Op[uint16], count int) func(*Group) error {
		return func(g *Group) error {
			return ReduceScatter(ctx, g, op, make([]uint16, 5*count), make([]uint16, count))
		}
	}
	none := make([][]byte, 5)
	gatherv := func(g *Group) error { return g.Gatherv(ctx, g.Rank(), nil, none) }
	for _, test := range []struct {
		most, odd func(*Group) error
		shown     string
	}{
		{broadcast(0, 8), broadcast(3, 8), "broadcast of 8 bytes with root 3"},
		{broadcast(0, 8), broadcast(0, 1<<20), "broadcast of 1048576 bytes with root 0"},
		{sum(1), sum(2), "allreduce of [2]int64"},
		{sum(1), sum(1 << 16), "allreduce of [65536]int64"},
		{sum(1), sumFloats, "allreduce of [1]float64"},
		{sum(0), barrierIn(ctx), "barrier"},
		{gather, gather, "gather of 65536 bytes with root"},
		{scatter(0), scatter(4), "scatter of 1 bytes with root 4"},
		{sumBits(Sum, 1), sumBits(Sum, ringShare), "reduce-scatter of [32768]uint16 a rank"},
		{sumBits(Sum, 1), sumBits(SumBFloat16, 1), "reduce-scatter of [1]bfloat16 a rank"},
		{sumBits(SumBFloat16, 0), sumBits(SumFloat16, 0), "reduce-scatter of [0]float16 a rank"},
		{gatherv, gatherv, "gatherv with root"},
		{func(g *Group) error { return g.Allgatherv(ctx, nil, none) }, func(g *Group) error { return g.Alltoallv(ctx, none, none) }, "alltoallv"},
		{barrierIn(ctx), func(g *Group) error { return outcome(ctx, g.PostBroadcast(0, nil)) }, "broadcast of 0 bytes"},
	} {
		for odd := range worlds {
			errs := allFail(t, firstRanks(ctx, t, worlds, 5), ErrMismatch, func(g *Group) error {
				if g.Rank() == odd {
					return test.odd(g)
				}
				return test.most(g)
			})
			assert.ErrorContains(t, errors.Join(errs...), test.shown)
		}
	}
}

func TestBadArgumentsOnOneRankReachEveryRank(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	data := make([]byte, 7)
	list := [][]byte{data[:2], data[2:4], data[4:6]}
	for want, bad := range map[string]func(*Group) error{
		"the root is 3, and the ranks are 0 to 2": func(g *Group) error { return g.Broadcast(ctx, 3, nil) },
		"the root is -1":              func(g *Group) error { return Reduce(ctx, g, -1, Sum, data, data) },
		"needs 2 for each of 3 ranks": func(g *Group) error { return g.Allgather(ctx, data[:2], data) },
		"all has 0 bytes":             func(g *Group) error { return g.Gather(ctx, 1, data, nil) },
		"a multiple of the 3 ranks":   func(g *Group) error { return g.Alltoall(ctx, data, make([]byte, 7)) },
		"in and out overlap":          func(g *Group) error { return g.Alltoall(ctx, data[:3], data[2:5]) },
		"in has 7 elements and out 0": func(g *Group) error { return Allreduce(ctx, g, Sum, data, nil) },
		"must be apart, or the same":  func(g *Group) error { return Allreduce(ctx, g, Sum, data[1:], data[:6]) },
		"the Op is nil":               func(g *Group) error { return Allreduce(ctx, g, nil, data, data) },

		"the root is 4": func(g *Group) error { return g.Scatter(ctx, 4, nil, nil) },
		"the root is 5": func(g *Group) error { return g.Gatherv(ctx, 5, nil, nil) },

		"all has 7 bytes, and needs 1":    func(g *Group) error { return g.Scatter(ctx, 1, data, data[:1]) },
		"or the root's block of all":      func(g *Group) error { return g.Scatter(ctx, 1, data[:3], data[:1]) },
		"needs out's 2 for each of 3":     func(g *Group) error { return ReduceScatter(ctx, g, Sum, data, data[:2]) },
		"or this rank's block of in":      func(g *Group) error { return ReduceScatter(ctx, g, Sum, data[:6], data[1:3]) },
		": the Op is nil":                 func(g *Group) error { return outcome(ctx, PostReduceScatter[byte](g, nil, nil, nil)) },
		"all has 0 slices":                func(g *Group) error { return g.Gatherv(ctx, 1, data, nil) },
		"in has 2 slices":                 func(g *Group) error { return g.Alltoallv(ctx, list[:2], list) },
		"out has 1 slices":                func(g *Group) error { return g.Alltoallv(ctx, list, list[:1]) },
		"2 bytes from rank 1":             func(g *Group) error { return g.Allgatherv(ctx, data[6:], list) },
		"a slice that receives overlaps":  func(g *Group) error { return g.Alltoallv(ctx, list, list) },
		"receives overlaps another slice": func(g *Group) error { return g.Allgatherv(ctx, data[5:], list) },
	} {
		members := firstRanks(ctx, t, worlds, 3)
		require.ErrorContains(t, bad(members[1]), want)
		for _, err := range outcomes(members, barrierIn(ctx)) {
			assert.Equal(t, 1, failedRankOf(t, err))
		}
	}
}

func TestSecondCollectiveAtOnceIsRefusedAndHarmless(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	first := make(chan error)
	go func() { first <- worlds[0].Barrier(ctx) }()
	eventually(t, "it is in the barrier", func() bool { return worlds[0].coll.phase.Load()%2 == 1 })
	require.ErrorIs(t, worlds[0].Barrier(ctx), errBusy)
	require.NoError(t, worlds[1].Barrier(ctx))
	require.NoError(t, <-first)
}

// Rank 3 needs only rank 2, which is busy, and has heard from rank 5 itself before rank 0's abort.
func TestBusyMemberForwardsAnAbortForAClosingThatItKnowsOf(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 6)
	members := firstRanks(ctx, t, worlds, 6)
	require.NoError(t, members[5].Close())
	eventually(t, "rank 2 has heard", func() bool { return members[2].coll.abortSeq.Load() != noSeq })
	allFail(t, without(members, 2, 5), fabric.ErrPeerClosed, barrierIn(ctx))
}
