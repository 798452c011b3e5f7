package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/job"
)

const (
	deadline = 500 * time.Millisecond

	// longestExtraWait is the documented second, with room for a busy machine.
	longestExtraWait = 4 * time.Second
)

// gatherPids lists every rank's process id.
func gatherPids(ctx context.Context, world *job.Group) ([]int, error) {
	pids := make([]int, world.Size())
	return pids, world.Allgather(ctx, job.Bytes([]int{os.Getpid()}), job.Bytes(pids))
}

// awaitExit returns once a rank's process has ended or closed its world.
func awaitExit(ctx context.Context, world *job.Group, rank int) {
	_, _ = world.Recv(ctx, rank, 0, nil)
}

// printMissing prints whom the error of a collective names.
func printMissing(err error) error {
	broken, ok := errors.AsType[*job.BrokenError](err)
	if !ok || !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(errors.New("the collective should have timed out"), err)
	}
	fmt.Println(broken.Rank, broken.Missing(), broken)
	return nil
}

// skipCollective has the ranks in args[2:] miss a collective, as args[0] says. The others
// each end as args[1] says, as soon as they have their error.
var skipCollective = newPart("skip a collective", func(ctx context.Context, world *job.Group, args []string) error {
	how, then, absent := args[0], args[1], numbers(args[2:])
	pids, err := gatherPids(ctx, world)
	if err != nil {
		return err
	}
	var present []int
	for rank := range world.Size() {
		if !slices.Contains(absent, rank) {
			present = append(present, rank)
		}
	}
	values := make([]float64, 4)
	if slices.Contains(absent, world.Rank()) {
		if how == "stopped" {
			if err := world.Send(ctx, present[0], 1, nil); err != nil {
				return err
			}
		}
		for _, rank := range present {
			awaitExit(ctx, world, rank)
		}
		if how == "late" {
			return printMissing(job.Allreduce(ctx, world, job.Sum, values, values))
		}
		os.Exit(0)
	}
	healthy, err := world.Subgroup(ctx, present...)
	if err != nil {
		return err
	}
	stops := how == "stopped" && healthy.Rank() == 0
	for _, rank := range absent {
		if stops {
			_, errRecv := world.Recv(ctx, rank, 1, nil)
			err = errors.Join(err, errRecv, freeze(pids[rank]))
		}
	}
	if err := errors.Join(err, healthy.Barrier(ctx)); err != nil {
		return err
	}

	// Deadlines differ, and every other rank has none.
	limit := deadline + time.Duration(healthy.Rank())*20*time.Millisecond
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if healthy.Rank()%2 == 1 {
		timed = ctx
	}
	start := time.Now()
	err = printMissing(job.Allreduce(timed, world, job.Sum, values, values))
	if took := time.Since(start); err != nil || took > limit+longestExtraWait {
		return errors.Join(fmt.Errorf("it took %v", took), err)
	}
	if stops {
		for _, rank := range present[1:] {
			awaitExit(ctx, world, rank)
		}
		for _, rank := range absent {
			err = errors.Join(err, syscall.Kill(pids[rank], syscall.SIGCONT))
		}
	}
	if err != nil {
		return err
	}
	if then == "close" {
		_ = world.Close() // it may report messages for the ranks that were stopped
	}
	os.Exit(0)
	return nil
})

func TestTimeoutNamesTheRanksThatMadeNoCall(t *testing.T) {
	t.Parallel()
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		for _, test := range []struct {
			ranks, lines int
			args, want   string
		}{
			{8, 7, "idle close 5", "5 [5] the group was broken by rank 5"},
			{8, 6, "idle exit 0 6", "0 [0 6] the group was broken by ranks 0, 6"},
			{5, 5, "late exit 3", "3 [3] the group was broken by rank 3"},
			{8, 7, "stopped exit 5", "5 [5] the group was broken by rank 5"},
			{6, 4, "stopped exit 0 2", "0 [0 2] the group was broken by ranks 0, 2"}, // which cuts off ranks 1 and 3
			{4, 2, "stopped close 1 2", "1 [1 2] the group was broken by ranks 1-2"},
		} {
			j.Ranks, j.KeepGoing = test.ranks, true
			lines, _ := j.Start(t, append([]string{skipCollective}, strings.Fields(test.args)...)...).Outcome() // an exit without Close is a failure
			want := test.want + ", which did not make the call in time: context deadline exceeded"
			assert.Equal(t, slices.Repeat([]string{want}, test.lines), lines, test.args)
		}
	})
}

// skipInSubgroup has world rank 1 miss a barrier of the reversed world, and then come to a
// Subgroup only after the others have given up.
var skipInSubgroup = newPart("skip in a subgroup", func(ctx context.Context, world *job.Group, _ []string) error {
	reversed, err := world.Split(ctx, 0, -world.Rank())
	if err != nil {
		return err
	}
	timed := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, deadline)
		defer cancel()
		return printMissing(call(ctx))
	}
	subgroup := func(ctx context.Context) error {
		_, err := world.Subgroup(ctx, 1, 0, 2, 3)
		return err
	}
	if world.Rank() == 1 {
		return errors.Join(world.Barrier(ctx), world.Barrier(ctx), printMissing(subgroup(ctx)))
	}
	return errors.Join(timed(reversed.Barrier), reversed.Close(), world.Barrier(ctx), timed(subgroup), world.Barrier(ctx))
})

func TestTimeoutInASubgroupGivesWorldRanks(t *testing.T) {
	t.Parallel()
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		const why = " (world rank 1), which did not make the call in time: context deadline exceeded"
		j.Ranks = 4
		assert.Equal(t, slices.Concat(
			slices.Repeat([]string{"0 [0] the group was broken by rank 0" + why}, 4),
			slices.Repeat([]string{"2 [2] the group was broken by rank 2" + why}, 3),
		), j.Run(t, skipInSubgroup))
	})
}

var describeReceive = newPart("describe a receive", func(ctx context.Context, world *job.Group, _ []string) error {
	reversed, err := world.Split(ctx, 0, -world.Rank())
	if err == nil && world.Rank() == 0 {
		request := reversed.PostRecv(0, 7, nil)
		err = world.Endpoint().Dump(os.Stdout)
		request.Cancel()
		_, cancelled := request.Wait(ctx)
		fmt.Println(cancelled)
	}
	return errors.Join(err, world.Barrier(ctx))
})

func TestDumpAndErrorsOfMessagesGiveWorldRanks(t *testing.T) {
	t.Parallel()
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j.Ranks = 3
		output := strings.Join(j.Run(t, describeReceive), "\n")
		assert.Regexp(t, `receive, peer weft-\w+ \(world rank 2\), space .*, tag 7`, output)
		assert.Contains(t, output, "receive rank 0 (world rank 2)")
	})
}
