package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/job"
)

// shrinkUntilWhole shrinks until the group has only so many ranks, and prints their world ranks.
// It closes each group but the world as soon as it has the next.
func shrinkUntilWhole(ctx context.Context, world *job.Group, size int) error {
	for g := world; ; {
		next, err := g.Shrink(ctx)
		if g != world {
			err = errors.Join(err, g.Close())
		}
		if err != nil {
			return err
		}
		g = next
		ranks := make([]int, g.Size())
		err = g.Allgather(ctx, job.Bytes([]int{world.Rank()}), job.Bytes(ranks))
		if err != nil && !errors.Is(err, fabric.ErrPeerLost) && !errors.Is(err, fabric.ErrPeerClosed) {
			return err
		}
		if g.Size() == size {
			fmt.Println(ranks)
			return err
		}
	}
}

// dieInShrink kills each victim so many microseconds after it calls Shrink, the later ones later.
var dieInShrink = newPart("die in shrink", func(ctx context.Context, world *job.Group, args []string) error {
	delay, victims := time.Duration(numbers(args)[0])*time.Microsecond, numbers(args[1:])
	// This connects every pair, so that the delay counts from when the agreement can run. A quick
	// victim may break it.
	_ = world.Alltoall(ctx, make([]byte, world.Size()<<10), make([]byte, world.Size()<<10))
	if turn := slices.Index(victims, world.Rank()); turn >= 0 {
		time.AfterFunc(time.Duration(turn+1)*delay, die)
	}
	return shrinkUntilWhole(ctx, world, world.Size()-len(victims))
})

// dieInPosted kills the victims while collectives are in flight. The last rank takes no part in
// those, and waits in a receive that only Revoke ends.
var dieInPosted = newPart("die in posted", func(ctx context.Context, world *job.Group, args []string) error {
	const block = 64 << 10
	victims, idle := numbers(args), world.Size()-1
	shrinkAfter := func(failure, want error) error {
		if err := expect(failure, want); err != nil {
			return err
		}
		return shrinkUntilWhole(ctx, world, world.Size()-len(victims))
	}
	workers, err := world.Split(ctx, world.Rank()/idle, 0)
	if err != nil {
		return err
	}
	if world.Rank() == idle {
		_, err = world.Recv(ctx, job.AnySource, 0, nil)
		return shrinkAfter(err, job.ErrRevoked)
	}
	in, out := make([]byte, idle*block), make([]byte, idle*block)
	for turn := 0; err == nil; turn++ {
		requests := []job.Request{
			job.PostReduceScatter(workers, job.Xor, in, out[:block]),
			workers.PostAlltoallv(blocksOf(workers, in), blocksOf(workers, out)),
			workers.PostScatter(turn%idle, in, out[:block]),
			workers.PostAllgatherv(in[:block], blocksOf(workers, out)),
			job.PostAllreduce(workers, job.SumFloat16, halvesOf(in), halvesOf(out)),
		}
		if turn == 1 && slices.Contains(victims, world.Rank()) {
			time.AfterFunc(time.Millisecond, die)
		}
		for _, request := range requests {
			_, err = request.Wait(ctx)
		}
	}
	if slices.Contains(victims, world.Rank()) {
		die()
	}
	world.Revoke()
	return shrinkAfter(err, fabric.ErrPeerLost)
})

func TestSurvivorsOfKilledRanksGetOneGroup(t *testing.T) { onEachMedium(t, testShrink) }

func testShrink(t *testing.T, j jobtest.Job) {
	j.Ranks, j.KeepGoing = 6, true
	survive := func(want string, args ...string) {
		lines := linesAfterKill(t, j.Start(t, args...))
		assert.Equal(t, slices.Repeat([]string{want}, len(want)/2), lines, "%q", args)
	}
	survive("[0 3 4 5]", dieInPosted, "1", "2")
	for _, delay := range []int{0, 500, 2000} {
		survive("[2 3 5]", dieInShrink, strconv.Itoa(delay), "0", "1", "4")
	}
}
