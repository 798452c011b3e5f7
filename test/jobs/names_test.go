package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/namedir"
	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

func awaitName(t *testing.T, dir namedir.Dir) {
	lab.Await(t, "the name is published", func() bool {
		entry, err := dir.Lookup("service")
		return err == nil && entry.Held
	})
}

// withNameDir gives jobs of two ranks a name directory of their own.
func withNameDir(t *testing.T, j jobtest.Job) (jobtest.Job, namedir.Dir) {
	dir := namedir.Dir(filepath.Join(t.TempDir(), "names"))
	j.Ranks, j.Env = 2, append(j.Env, "WEFT_NAME_DIR="+dir.Path())
	return j, dir
}

func removeNameFile(t *testing.T, dir namedir.Dir) {
	files, err := filepath.Glob(filepath.Join(dir.Path(), "*.name"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.NoError(t, os.Remove(files[0]))
}

func TestHolderKeepsANameWhoseFileIsDeleted(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j, dir := withNameDir(t, j)
		holder := j.Start(t, meet, "accept")
		awaitName(t, dir)
		removeNameFile(t, dir)
		awaitName(t, dir)
		require.NoError(t, os.Rename(dir.Path(), dir.Path()+".old")) // unlike RemoveAll, this cannot race with the holder
		require.NoError(t, os.RemoveAll(dir.Path()+".old"))
		awaitName(t, dir)

		assert.Equal(t, []string{"in use", "in use"}, j.Run(t, meet, "accept"))
		assert.Equal(t, []string{"met 2", "met 2"}, j.Run(t, meet, "connect"))
		assert.Equal(t, []string{"met 2", "met 2"}, holder.Lines())
	})
}

var writePidAndAccept = newPart("write pid and accept", func(ctx context.Context, world *job.Group, args []string) error {
	if world.Rank() == 0 {
		if err := os.WriteFile(args[0], fmt.Append(nil, os.Getpid()), 0o600); err != nil {
			return err
		}
	}
	return parts[meet](ctx, world, []string{"accept"})
})

func TestHolderIsToldThatAnotherJobHasTakenItsName(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j, dir := withNameDir(t, j)
		pidFile := filepath.Join(t.TempDir(), "pid")
		first := j.Start(t, writePidAndAccept, pidFile)
		awaitName(t, dir)
		pid, err := os.ReadFile(pidFile)
		require.NoError(t, err)
		require.NoError(t, freeze(numbers([]string{string(pid)})[0]))
		removeNameFile(t, dir)
		second := j.Start(t, meet, "accept")
		awaitName(t, dir)
		first.Signal(syscall.SIGCONT)

		assert.Equal(t, []string{"in use", "in use"}, first.Lines())
		assert.Equal(t, []string{"met 2", "met 2"}, j.Run(t, meet, "connect"))
		assert.Equal(t, []string{"met 2", "met 2"}, second.Lines())
	})
}

var contestAName = newPart("contest a name", func(ctx context.Context, world *job.Group, args []string) error {
	pid, dir := []int{os.Getpid()}, namedir.Dir(args[0])
	if err := world.Broadcast(ctx, 0, job.Bytes(pid)); err != nil {
		return err
	}
	if world.Rank() == 0 {
		_, err := world.Self().Accept(ctx, "contested")
		return err
	}
	// A file is restored only once the launcher has the name too.
	awaitFile := func() {
		for entry, err := dir.Lookup("contested"); err != nil || !entry.Held; entry, err = dir.Lookup("contested") {
			time.Sleep(time.Millisecond)
		}
	}
	awaitFile()
	if err := os.Rename(dir.Path(), dir.Path()+".old"); err != nil {
		return err
	}
	awaitFile()
	if err := errors.Join(freeze(pid[0]), os.RemoveAll(dir.Path())); err != nil {
		return err
	}
	time.AfterFunc(500*time.Millisecond, func() { _ = syscall.Kill(pid[0], syscall.SIGCONT) })
	_, err := world.Self().Accept(ctx, "contested")
	fmt.Println(errors.Is(err, job.ErrNameInUse))
	_, err = world.Self().Connect(ctx, "contested")
	return err
})

func TestHolderKeepsANameThatTheLauncherKnowsIsItsOwn(t *testing.T) {
	onEachMedium(t, func(t *testing.T, j jobtest.Job) {
		j, dir := withNameDir(t, j)
		j.Ranks = 2
		assert.Equal(t, []string{"true"}, j.Run(t, contestAName, dir.Path()))
	})
}
