package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/job"
)

// carryOn checks a survivor's error, and has the survivors count themselves. So none
// exits before all have failed, and an exit cannot be what frees another.
func carryOn(ctx context.Context, world *job.Group, failure error, victims []int) error {
	broken, _ := errors.AsType[*job.BrokenError](failure)
	if broken == nil || !slices.Contains(victims, broken.Rank) || !errors.Is(failure, fabric.ErrPeerLost) {
		return errors.Join(fmt.Errorf("rank %d should have lost one of %v", world.Rank(), victims), failure)
	}
	var living []int
	for rank := range world.Size() {
		if !slices.Contains(victims, rank) {
			living = append(living, rank)
		}
	}
	survivors, err := world.Subgroup(ctx, living...)
	if err != nil {
		return err
	}
	count := []int{1}
	err = job.Allreduce(ctx, survivors, job.Sum, count, count)
	if err == nil {
		fmt.Println(count[0], "survive")
	}
	return err
}

// dieAtOnce kills the victims, leaves of Join's tree, before they are in any collective.
// Rank 2 comes to it only after rank 0 has failed.
var dieAtOnce = newPart("die at once", func(ctx context.Context, world *job.Group, args []string) error {
	const late = 2
	victims := numbers(args)
	if slices.Contains(victims, world.Rank()) {
		die()
	}
	if world.Rank() == late {
		if _, err := world.Recv(ctx, 0, 0, nil); err != nil {
			return err
		}
	}
	failure := world.Broadcast(ctx, 0, make([]byte, 8)) // whose root needs nothing of them
	if world.Rank() == 0 {
		if err := world.Send(ctx, late, 0, nil); err != nil {
			return err
		}
	}
	return carryOn(ctx, world, failure, victims)
})

// diePartWay kills the victims while every kind of collective runs.
var diePartWay = newPart("die part-way", func(ctx context.Context, world *job.Group, args []string) error {
	const block = 64 << 10
	victims := numbers(args)
	in, out := make([]byte, world.Size()*block), make([]byte, world.Size()*block)
	collectives := []func() error{
		func() error { return world.Alltoall(ctx, in, out) },
		func() error { return job.Allreduce(ctx, world, job.Xor, in, out) },
		func() error { return world.Gather(ctx, 0, in[:block], out) },
		func() error { return world.Broadcast(ctx, 0, in) },
		func() error { return world.Allgather(ctx, in[:block], out) },
		func() error { return world.Alltoall(ctx, in[:world.Size()], out[:world.Size()]) },
	}
	for turn := 0; ; turn++ {
		if turn == 1+victims[0] && slices.Contains(victims, world.Rank()) {
			time.AfterFunc(time.Millisecond, die)
		}
		if failure := collectives[turn%len(collectives)](); failure != nil {
			if slices.Contains(victims, world.Rank()) {
				die()
			}
			return carryOn(ctx, world, failure, victims)
		}
	}
})

func TestDeathsReachEveryRank(t *testing.T) { onEachMedium(t, testDeaths) }

func testDeaths(t *testing.T, j jobtest.Job) {
	for _, test := range []struct {
		ranks int
		args  []string
	}{
		{8, []string{dieAtOnce, "7"}},
		{4, []string{diePartWay, "1", "2"}}, // which cuts the cube in two
		{6, []string{diePartWay, "0", "5"}},
		{5, []string{diePartWay, "3"}},
	} {
		j.Ranks, j.KeepGoing = test.ranks, true
		survivors := test.ranks - len(test.args[1:])
		want := slices.Repeat([]string{fmt.Sprint(survivors, " survive")}, survivors)
		assert.Equal(t, want, linesAfterKill(t, j.Start(t, test.args...)), "%q", test.args)
	}
}

// leaveAfterBarrier has every rank close as soon as it can.
var leaveAfterBarrier = newPart("leave", func(ctx context.Context, world *job.Group, _ []string) error {
	half, err := world.Split(ctx, world.Rank()%2, 0)
	if err != nil {
		return err
	}
	return errors.Join(half.Barrier(ctx), half.Close())
})

func TestRanksThatLeaveFirstDisturbNobody(t *testing.T) { onEachMedium(t, testLeaving) }

func testLeaving(t *testing.T, j jobtest.Job) {
	j.Ranks = 7
	assert.Empty(t, j.Run(t, leaveAfterBarrier))
}
