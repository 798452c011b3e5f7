package job

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func shrinkAll(ctx context.Context, t *testing.T, members []*Group) []*Group {
	t.Helper()
	groups := make([]*Group, len(members))
	allSucceed(t, members, func(g *Group) (err error) {
		groups[slices.Index(members, g)], err = g.Shrink(ctx)
		return err
	})
	return groups
}

// requireOneGroup checks that these are all the members of a group that works, in order.
func requireOneGroup(ctx context.Context, t *testing.T, members []*Group) {
	t.Helper()
	for rank, g := range members {
		require.Equal(t, []int{rank, len(members)}, []int{g.Rank(), g.Size()})
	}
	allSucceed(t, members, barrierIn(ctx))
}

func handlerCount(g *Group) int {
	g.process.notices.mu.Lock()
	defer g.process.notices.mu.Unlock()
	return len(g.process.notices.handlers)
}

// giveUpShrink joins the agreement, and returns the error of a call whose deadline passes.
func giveUpShrink(ctx context.Context, t *testing.T, g *Group) error {
	round, err := g.shrinks.begin()
	require.NoError(t, err)
	expired, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	_, err = g.shrinks.end(expired, round)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	return err
}

func TestShrinkLeavesOutThoseThatHaveGone(t *testing.T) {
	for _, options := range [][]func(*session){nil, {overTCP}} {
		ctx, worlds := patient(t), startJob(t, 7, options...)
		requireOneGroup(ctx, t, shrinkAll(ctx, t, worlds))
		allSucceed(t, worlds, barrierIn(ctx)) // a whole group stays whole
		living := worlds
		for _, gone := range [][]int{{0, 1, 5}, {6}, {2, 4}} {
			for _, rank := range gone {
				require.NoError(t, worlds[rank].Close())
			}
			living = without(living, gone...)
			survivors := shrinkAll(ctx, t, living)
			requireOneGroup(ctx, t, survivors)
			requireOneGroup(ctx, t, shrinkAll(ctx, t, survivors))
		}
	}
}

// Some members close the group part-way, and the rest as soon as they have the new one.
func TestShrinkAgreesWhileMembersLeave(t *testing.T) {
	ctx, worlds, random := patient(t), startJob(t, 7), rand.New(rand.NewPCG(10, 11))
	handlers := handlerCount(worlds[0])
	for range 40 {
		members, quitters := firstRanks(ctx, t, worlds, 7), random.Perm(7)[:1+random.IntN(3)]
		quitters[0] = 0
		delay, results := time.Duration(random.IntN(4000))*time.Microsecond, make([]*Group, 7)
		allSucceed(t, members, func(g *Group) (err error) {
			defer g.Close()
			if slices.Contains(quitters, g.Rank()) {
				brief, cancel := context.WithTimeout(ctx, delay)
				defer cancel()
				unwanted, _ := g.Shrink(brief)
				return unwanted.Close()
			}
			results[g.Rank()], err = g.Shrink(ctx)
			return err
		})
		results = slices.DeleteFunc(results, func(g *Group) bool { return g == nil })
		for _, g := range results {
			require.Equal(t, results[0].id, g.id)
		}
		if results[0].Size() > len(results) {
			allFail(t, results, fabric.ErrPeerClosed, barrierIn(ctx))
		}
		survivors := shrinkAll(ctx, t, results)
		requireOneGroup(ctx, t, survivors)
		together(append(survivors, results...), func(g *Group) { g.Close() })
	}
	for _, g := range worlds {
		assert.Equal(t, handlers, handlerCount(g), "only the world should be open")
		eventually(t, "no message is left", func() bool { return g.Endpoint().Stats().Unmatched.Messages == 0 })
	}
}

func TestShrinkAfterADeadlineResumes(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err := worlds[1].Shrink(brief)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.EqualError(t, giveUpShrink(ctx, t, worlds[1]), "it still waits for rank 0: context deadline exceeded")
	assert.ErrorContains(t, giveUpShrink(ctx, t, worlds[0]), "2: context deadline exceeded")

	last, err := worlds[2].Shrink(ctx) // while the others are in no call
	require.NoError(t, err)
	requireOneGroup(ctx, t, append(shrinkAll(ctx, t, worlds[:2]), last))
}

// Rank 0 proposes rank 1, which closes the group in place of accepting.
func TestMemberThatWithdrawsFromShrinkBreaksTheResult(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	members := firstRanks(ctx, t, worlds, 2)
	require.Error(t, giveUpShrink(ctx, t, members[1]))
	members[1].stop()
	handlers := handlerCount(worlds[0])
	result := background(t, members[:1], func(g *Group) (*Group, error) { return g.Shrink(ctx) })
	eventually(t, "rank 0 has proposed", func() bool { return handlerCount(worlds[0]) > handlers })
	require.NoError(t, members[1].leave())
	survivors := result()
	require.Equal(t, 2, survivors[0].Size())
	require.ErrorIs(t, survivors[0].Barrier(ctx), fabric.ErrPeerClosed)
	requireOneGroup(ctx, t, shrinkAll(ctx, t, survivors))
}

func TestShrinkFreesMembersThatWaitInACollective(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4)
	require.NoError(t, worlds[3].Close())
	survivors := make([]*Group, 3)
	allSucceed(t, worlds[:3], func(g *Group) (err error) {
		if g.Rank() == 0 {
			err = g.Barrier(ctx) // in which it needs only the other two
		} else {
			_, err = g.Recv(ctx, 3, 0, nil)
		}
		assert.Error(t, err)
		survivors[g.Rank()], err = g.Shrink(ctx)
		return err
	})
	requireOneGroup(ctx, t, survivors)
}

func TestShrinkEndsWithItsGroupAndRefusesASecondCall(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	for _, g := range []*Group{firstRanks(ctx, t, worlds, 2)[0], worlds[0]} {
		ended := make(chan error)
		go func() {
			_, err := g.Shrink(ctx)
			ended <- err
		}()
		awaitWaiter(t, g)
		_, err := g.Shrink(ctx)
		require.ErrorIs(t, err, errShrinking)
		require.NoError(t, g.Close())
		require.ErrorIs(t, <-ended, fabric.ErrClosed)
		_, err = g.Shrink(ctx)
		require.ErrorIs(t, err, fabric.ErrClosed)
	}
}

// Rank 0 has lost rank 3, which knows nothing of it and connects anew.
func TestShrinkTellsALiveRankThatItIsLeftOut(t *testing.T) {
	ctx, worlds := patient(t), startWithRankLost(t)
	requireOneGroup(ctx, t, shrinkAll(ctx, t, worlds[:3]))
	_, err := worlds[3].Shrink(ctx)
	require.ErrorIs(t, err, errLeftOut)
}

// An endpoint with no job behind it answers no notice, as a lost host does not.
func TestShrinkWatchesPastSilentCoordinators(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 1)
	var silent []*fabric.Endpoint
	var tokens []string
	for range 3 {
		ep, err := fabric.Open(fabric.Config{Provider: "shm"})
		require.NoError(t, err)
		defer ep.Close()
		silent, tokens = append(silent, ep), append(tokens, ep.Addr().Token())
	}
	g := worlds[0].process.newGroup(1, newAddressTable(append(tokens, worlds[0].Endpoint().Addr().Token())), 3)
	result := background(t, []*Group{g.Self()}, func(*Group) (*Group, error) { return g.Shrink(ctx) })
	for _, ep := range slices.Backward(silent) {
		_, err := ep.Accept(ctx)
		require.NoError(t, errors.Join(err, ep.Close()))
	}
	requireOneGroup(ctx, t, result())
}

// startWithRankLost returns a job in which rank 0 has lost rank 3, and no other rank knows of that.
func startWithRankLost(t *testing.T) []*Group {
	worlds := startJob(t, 4)
	peer, err := worlds[0].Peer(3)
	require.NoError(t, err)
	require.NoError(t, peer.Close())
	return worlds
}

func TestShrinkTellsALeftOutRankThatIsRoundsBehind(t *testing.T) {
	ctx, worlds := patient(t), startWithRankLost(t)
	for range 3 {
		requireOneGroup(ctx, t, shrinkAll(ctx, t, worlds[:3]))
	}
	_, err := worlds[3].Shrink(ctx)
	require.ErrorIs(t, err, errLeftOut)
}

func TestShrinkDoesNotWaitForARankThatItLeftOutBefore(t *testing.T) {
	ctx, worlds := patient(t), startWithRankLost(t)
	shrinkAll(ctx, t, worlds[:3])
	require.NoError(t, worlds[0].Close())
	requireOneGroup(ctx, t, shrinkAll(ctx, t, worlds[1:3]))
}

func TestLeftOutRankDoesNotWaitInTheWorldForOneThatLostIt(t *testing.T) {
	ctx, worlds := patient(t), startWithRankLost(t)
	shrinkAll(ctx, t, worlds[:3])
	ended := make(chan error, 1)
	go func() { ended <- outcome(ctx, worlds[3].PostRecv(0, 0, nil)) }()
	awaitWaiter(t, worlds[3])
	_, err := worlds[3].Shrink(ctx)
	require.ErrorIs(t, err, errLeftOut)
	require.ErrorIs(t, <-ended, fabric.ErrPeerClosed)
	require.ErrorIs(t, outcome(ctx, worlds[3].PostRecv(0, 0, nil)), fabric.ErrPeerClosed)
}

// Rank 1 needs only rank 0 in the barrier, and rank 0 first hears of the death in Shrink.
func TestDeathFoundInShrinkFreesMembersThatWaitInACollective(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	require.NoError(t, worlds[2].Close())
	waiting := worlds[1].PostBarrier()
	first := background(t, worlds[:1], func(g *Group) (*Group, error) { return g.Shrink(ctx) })
	assert.Equal(t, 2, failedRankOf(t, outcome(ctx, waiting)))
	second := shrinkAll(ctx, t, worlds[1:2])
	requireOneGroup(ctx, t, append(first(), second...))
}

// Rank 2 completes the sum and leaves, while rank 0 has yet to pass the result to rank 1.
func TestShrinkSparesAPostedCollectiveThatNeedsNoMemberThatIsGone(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	members, shrinking := firstRanks(ctx, t, worlds, 3), make(chan struct{})
	slowSum := func(out, a, b []int) {
		Sum(out, a, b)
		if out[0] == 3 {
			<-shrinking
		}
	}
	requests := []Request{PostAllreduce(members[0], slowSum, []int{1}, []int{0}), PostAllreduce(members[1], Sum, []int{1}, []int{0})}
	require.NoError(t, Allreduce(ctx, members[2], Sum, []int{1}, []int{0}))
	require.NoError(t, members[2].Close())
	eventually(t, "rank 0 has heard", func() bool { return members[0].members.gone(2) })
	requireOneGroup(ctx, t, shrinkAll(ctx, t, members[:2]))
	close(shrinking)
	for _, request := range requests {
		require.NoError(t, outcome(ctx, request))
	}
}

// Only rank 0 hears that rank 2 has closed the group, and rank 1 needs only rank 0 in the barrier.
func TestShrinkPassesOnThatAMemberHasClosedTheGroup(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	members := firstRanks(ctx, t, worlds, 3)
	require.NoError(t, members[2].Close())
	eventually(t, "rank 0 has heard", func() bool { return members[0].coll.abortSeq.Load() != noSeq })
	first := background(t, members[:1], func(g *Group) (*Group, error) { return g.Shrink(ctx) })
	require.ErrorIs(t, members[1].Barrier(ctx), fabric.ErrPeerClosed)
	second := shrinkAll(ctx, t, members[1:2])
	requireOneGroup(ctx, t, append(first(), second...))
}

// Rank 3 needs only rank 2 in the barrier. Rank 2 hears that rank 5 has closed the group while it
// waits in Shrink, and the coordinator has not called yet.
func TestShrinkPassesOnAClosingThatComesMeanwhile(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 6)
	members := firstRanks(ctx, t, worlds, 6)
	require.Error(t, giveUpShrink(ctx, t, members[2]))
	require.NoError(t, members[5].Close())
	require.ErrorIs(t, members[3].Barrier(ctx), fabric.ErrPeerClosed)
	requireOneGroup(ctx, t, shrinkAll(ctx, t, members[:5]))
}
