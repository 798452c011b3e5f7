package job

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func awaitWaiter(t *testing.T, g *Group) {
	eventually(t, "it waits", func() bool {
		g.waiters.mu.Lock()
		defer g.waiters.mu.Unlock()
		return g.waiters.table.Len() > 0
	})
}

func TestRevokeEndsEveryKindOfWait(t *testing.T) {
	for _, inWorld := range []bool{true, false} {
		ctx, worlds := patient(t), startJob(t, 5)
		members, other := firstRanks(ctx, t, worlds, 5), firstRanks(ctx, t, worlds, 5)
		if inWorld {
			members = worlds
		}
		ended, polled, posted := make(chan error), members[0].PostRecv(1, 0, nil), members[3].PostBarrier()
		go func() { ended <- outcome(ctx, members[0].PostRecv(2, 0, nil)) }()
		go func() { ended <- outcome(ctx, members[1].PostRecv(AnySource, 0, nil)) }()
		go func() { ended <- members[2].Send(ctx, 3, 0, make([]byte, 1<<20)) }()
		for _, g := range members[:3] {
			awaitWaiter(t, g)
		}

		members[4].Revoke()
		errs := []error{<-ended, <-ended, <-ended, outcome(ctx, posted)}
		eventually(t, "the polled receive is done", polled.Done)
		errs = append(errs, outcome(ctx, polled))
		for _, g := range members {
			errs = append(errs, g.Send(ctx, 0, 0, nil), outcome(ctx, g.PostRecv(AnySource, 0, nil)), g.Barrier(ctx))
		}
		for _, err := range errs {
			require.ErrorIs(t, err, ErrRevoked)
			assert.Equal(t, 4, failedRankOf(t, err))
		}
		allSucceed(t, other, barrierIn(ctx))
		allSucceed(t, firstRanks(ctx, t, members, 3), barrierIn(ctx))
		allSucceed(t, shrinkAll(ctx, t, members), barrierIn(ctx))
	}
}

// With ranks 1 and 2 gone, the cube no longer joins 0 and 3, and the collectives are broken already.
func TestRevokeReachesAMemberThatDeathsHaveCutOff(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4)
	together(worlds[1:3], func(g *Group) { g.Close() })
	require.Error(t, worlds[3].Barrier(ctx))
	worlds[0].Revoke()
	_, err := worlds[3].Recv(ctx, AnySource, 0, nil)
	assert.EqualError(t, err, "weft: receive: the group was broken by rank 0: it revoked the group")
}

func TestRevokeSparesWhatItsRankHasCompleted(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	for range 20 {
		allSucceed(t, firstRanks(ctx, t, worlds, 5), func(g *Group) error {
			err := g.Barrier(ctx)
			g.Revoke()
			return errors.Join(err, g.Close())
		})
	}
}

func TestRevokeSparesASubgroupThatIsForming(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	pair := func(g *Group) (*Group, error) { return g.Subgroup(ctx, 0, 1) }
	first := background(t, worlds[:1], pair)
	awaitWaiter(t, worlds[0])
	worlds[0].Revoke()
	second, err := pair(worlds[1])
	require.NoError(t, err)
	allSucceed(t, []*Group{first()[0], second}, barrierIn(ctx))
}

// Rank 1 ends when it has told only one rank, and with rank 2 gone the cube does not join 0 and 3.
func TestShrinkPassesOnARevokeThatWasCutShort(t *testing.T) {
	for _, told := range []int{0, 3} {
		ctx, worlds := patient(t), startJob(t, 4)
		require.NoError(t, worlds[2].Close())
		worlds[1].notify([]int{told}, worlds[1].noticeOf(noticeAbort, abort{member: 1, cause: causeRevoked}), nil)
		eventually(t, "one rank has heard", func() bool { return worlds[told].revokedError() != nil })
		worlds[1].Close()
		survivors := make([]*Group, 4)
		allSucceed(t, without(worlds, 1, 2), func(g *Group) (err error) {
			_, err = g.Recv(ctx, 3-g.Rank(), 0, nil)
			assert.ErrorIs(t, err, ErrRevoked)
			g.Revoke()
			survivors[g.Rank()], err = g.Shrink(ctx)
			return err
		})
		requireOneGroup(ctx, t, []*Group{survivors[0], survivors[3]})
	}
}

func TestRevokeOutlivesARankThatClosesAtOnce(t *testing.T) {
	for _, options := range [][]func(*session){nil, {overTCP}} {
		ctx, worlds := patient(t), startJob(t, 3, options...)
		worlds[0].Revoke()
		require.NoError(t, worlds[0].Close())
		allFail(t, worlds[1:], ErrRevoked, func(g *Group) error { return outcome(ctx, g.PostRecv(AnySource, 0, nil)) })
	}
}
