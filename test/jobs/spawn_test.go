package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

func spawnSelf(ctx context.Context, g *job.Group, count int, args ...string) (*job.Group, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return g.Spawn(ctx, job.Command{Count: count, Program: program, Args: args})
}

// countFamily has parents and children count themselves together.
func countFamily(ctx context.Context, who string, link *job.Group) error {
	family, err := link.Merge(ctx)
	if err != nil {
		return err
	}
	count := []int{1}
	err = job.Allreduce(ctx, family, job.Sum, count, count)
	fmt.Printf("%s %d is %d of %d\n", who, link.Rank(), family.Rank(), count[0])
	return err
}

var child = newPart("child", func(ctx context.Context, world *job.Group, _ []string) error {
	return countFamily(ctx, "child", world.Parent())
})

var parent = newPart("parent", func(ctx context.Context, world *job.Group, _ []string) error {
	if world.Parent() != nil {
		return errors.New("a job that was not spawned has a parent")
	}
	children, err := spawnSelf(ctx, world, 3, child)
	if err != nil {
		return err
	}
	return countFamily(ctx, "parent", children) // Close then waits for their output
})

func TestSpawnedRanksJoinTheirParents(t *testing.T) {
	want := []string{"child 0 is 2 of 5", "child 1 is 3 of 5", "child 2 is 4 of 5", "parent 0 is 0 of 5", "parent 1 is 1 of 5"}
	assert.Equal(t, want, jobtest.Job{Ranks: 2}.Run(t, parent))
}

var spawnBadly = newPart("spawn badly", func(ctx context.Context, world *job.Group, _ []string) error {
	for _, command := range []job.Command{
		{Count: 0, Program: "true"},
		{Count: 2, Program: "weft-no-such-program"},
		{Count: 2, Program: "true"},
		{Count: 1, Program: "false"},
	} {
		_, err := world.Spawn(ctx, command)
		if world.Rank() == 1 {
			fmt.Println(err)
		}
	}
	return world.Barrier(ctx)
})

func TestSpawnThatFailsTellsEveryRankWhy(t *testing.T) {
	lines := jobtest.Job{Ranks: 2}.Run(t, spawnBadly)
	require.Len(t, lines, 4)
	for _, want := range []string{"ranks, not 0", "weft-no-such-program", `"true" exited without calling job.Join`, `"false": rank 0 exited with status 1`} {
		assert.Contains(t, fmt.Sprint(lines), want)
	}
}

var crash = newPart("crash", func(ctx context.Context, world *job.Group, _ []string) error {
	_, err := world.Parent().Recv(ctx, 0, 0, nil)
	if err == nil {
		die()
	}
	return err
})

var loseChild = newPart("lose a child", func(ctx context.Context, world *job.Group, _ []string) error {
	children, err := spawnSelf(ctx, world, 1, crash)
	if err == nil {
		err = children.Send(ctx, 0, 0, nil)
	}
	if err != nil {
		return err
	}
	err = expect(children.Barrier(ctx), fabric.ErrPeerLost)
	fmt.Println(children.Wait(ctx))
	return err
})

func TestWaitReportsAChildThatCrashed(t *testing.T) {
	lines := jobtest.Job{Ranks: 1}.Run(t, loseChild)
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "rank 0 was ended by signal 9")
}

var overstay = newPart("overstay", func(ctx context.Context, world *job.Group, _ []string) error {
	err := world.Parent().Send(ctx, 0, 0, job.Bytes([]int{os.Getpid()}))
	time.Sleep(lab.Patience)
	return err
})

var abandonChild = newPart("abandon a child", func(ctx context.Context, world *job.Group, _ []string) error {
	children, err := spawnSelf(ctx, world, 1, overstay)
	pid := []int{0}
	if err == nil {
		_, err = children.Recv(ctx, 0, 0, job.Bytes(pid))
	}
	if err != nil {
		return err
	}
	fmt.Println(world.Close())
	return expect(syscall.Kill(pid[0], 0), syscall.ESRCH)
})

func TestCloseEndsAChildThatOverstays(t *testing.T) {
	t.Parallel()
	lines := jobtest.Job{Ranks: 1}.Run(t, abandonChild)
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "was killed, since it ran on for 5s after Close")
}
