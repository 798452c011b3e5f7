package jobs

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/ranks"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/job"
)

// A part is what a rank does between Join and Close.
type part func(ctx context.Context, world *job.Group, args []string) error

var parts = map[string]part{}

// newPart returns the name by which to run a part.
func newPart(name string, play part) string {
	parts[name] = play
	return name
}

func TestMain(m *testing.M) {
	jobtest.Main(m, func() {
		ctx := context.Background()
		world, err := job.Join(ctx, job.Config{})
		if err == nil {
			err = errors.Join(parts[os.Args[1]](ctx, world, os.Args[2:]), world.Close())
		}
		if err != nil {
			log.Fatal(err)
		}
	})
}

// onEachMedium runs a test with jobs that use only shm, and then only tcp.
func onEachMedium(t *testing.T, test func(*testing.T, jobtest.Job)) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			test(t, jobtest.Job{Env: []string{"FI_PROVIDER=" + provider}})
		})
	}
}

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// linesAfterKill returns the output of a job in which a rank must have been killed.
func linesAfterKill(t *testing.T, r *jobtest.Running) []string {
	t.Helper()
	lines, err := r.Outcome()
	failure, _ := errors.AsType[*ranks.Failure](err)
	require.True(t, failure != nil && failure.Signal == syscall.SIGKILL, "no rank was killed: %v", err)
	return lines
}

// expect turns any outcome but the wanted error into a failure.
func expect(err, want error) error {
	if errors.Is(err, want) {
		return nil
	}
	return errors.Join(fmt.Errorf("wanted %q, and got", want.Error()), err)
}

func numbers(args []string) (list []int) {
	for _, arg := range args {
		n, _ := strconv.Atoi(arg)
		list = append(list, n)
	}
	return list
}
