package jobs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

// useClosedGroup has rank 3, which is no neighbour of rank 0's and has had no contact with
// it, use four groups that rank 0 closed a while ago.
var useClosedGroup = newPart("use a closed group", func(ctx context.Context, world *job.Group, _ []string) error {
	ctx, cancel := context.WithTimeout(ctx, lab.Patience)
	defer cancel()
	var groups [4]*job.Group
	for i := range groups {
		var err error
		groups[i], err = world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
	}
	var err error
	if world.Rank() == 0 {
		for _, g := range groups {
			err = errors.Join(err, g.Close())
		}
		time.Sleep(1200 * time.Millisecond) // a group must refuse for good, not only just after Close
	}
	if err := errors.Join(err, world.Barrier(ctx)); err != nil {
		return err
	}
	if world.Rank() == 3 {
		large := groups[0].Send(ctx, 0, 0, make([]byte, 1<<20))
		_, receive := groups[1].Recv(ctx, 0, 0, nil)
		var small error
		for small == nil {
			small = groups[2].Send(ctx, 0, 0, nil)
		}
		_, subgroup := groups[3].Subgroup(ctx, 0, 3)
		for _, got := range []error{large, receive, small, subgroup} {
			err = errors.Join(err, expect(got, fabric.ErrPeerClosed))
		}
	}
	return errors.Join(err, world.Barrier(ctx), awaitNoUnmatched(ctx, world), world.Barrier(ctx))
})

// awaitNoUnmatched returns once only a barrier's messages can be waiting.
func awaitNoUnmatched(ctx context.Context, world *job.Group) error {
	const neighbours = 2
	for ; world.Endpoint().Stats().Unmatched.Messages > neighbours; time.Sleep(time.Millisecond) {
		if ctx.Err() != nil {
			return fmt.Errorf("%d messages are left", world.Endpoint().Stats().Unmatched.Messages)
		}
	}
	return nil
}

func TestClosedGroupRefusesForGood(t *testing.T) {
	t.Parallel()
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks = 4
		assert.Empty(t, j.Run(t, useClosedGroup))
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// cycleGroups makes and closes so many groups, each with a message that is never received.
var cycleGroups = newPart("cycle groups", func(ctx context.Context, world *job.Group, args []string) error {
	const warmUp, bytesPerCycle = 1500, 100 // the endpoint keeps the names of 4,096 spaces
	cycles, before := numbers(args)[0], 0
	for cycle := range warmUp + cycles {
		if cycle == warmUp {
			before = liveHeap()
		}
		g, err := world.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		if err := g.Send(ctx, 1-g.Rank(), 0, nil); err != nil && !errors.Is(err, fabric.ErrPeerClosed) {
			return err
		}
		if err := g.Close(); err != nil {
			return err
		}
	}
	if growth := liveHeap() - before; growth > cycles*bytesPerCycle {
		return fmt.Errorf("the heap grew by %d bytes in %d cycles", growth, cycles)
	}
	return world.Barrier(ctx)
})

func TestMemoryStaysFlatAsGroupsComeAndGo(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks = 2
		assert.Empty(t, j.Run(t, cycleGroups, "8000"))
	})
}
