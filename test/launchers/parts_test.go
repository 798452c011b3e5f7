//go:build launchers

package launchers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/job"
)

// parts are what this program does as a rank, when its first argument names one.
var parts = map[string]func(context.Context) error{
	"ring":       joined(ring),
	"neighbours": joined(meetNeighbours),
	"names":      useNames,
	"absentee":   joinWithoutRankTwo,
	"try":        tryJoining,
	"deserter":   desert,
}

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || parts[os.Args[1]] == nil {
		os.Exit(runTests(m))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	err := parts[os.Args[1]](ctx)
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "failed:", err)
		os.Exit(1)
	}
}

func joined(part func(context.Context, *job.Group) error) func(context.Context) error {
	return func(ctx context.Context) error {
		world, err := job.Join(ctx, job.Config{})
		if err != nil {
			return err
		}
		return errors.Join(part(ctx, world), world.Close())
	}
}

// ring passes each rank's number to the next, and says how it came.
func ring(ctx context.Context, g *job.Group) error {
	next, previous := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
	if err := g.Send(ctx, next, 0, []byte(strconv.Itoa(g.Rank()))); err != nil {
		return err
	}
	heard := make([]byte, 8)
	status, err := g.Recv(ctx, previous, 0, heard)
	if err != nil {
		return err
	}
	paths, err := activePaths(ctx, g, previous)
	if err != nil {
		return err
	}
	fmt.Printf("rank %d of %d heard %s by %s\n", g.Rank(), g.Size(), heard[:status.Len], paths[0].Provider)
	return g.Barrier(ctx)
}

// activePaths gives one for each device, since two dials that cross leave a spare for a while.
// It waits for the first, since the spare may go just before the other is ready.
func activePaths(ctx context.Context, g *job.Group, rank int) ([]fabric.PathInfo, error) {
	peer, err := g.Peer(rank)
	if err != nil {
		return nil, err
	}
	for ; peer.Err() == nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		var active []fabric.PathInfo
		for _, path := range peer.Paths() {
			sameDevice := func(other fabric.PathInfo) bool { return other.Device == path.Device }
			if path.State == fabric.PathActive && !slices.ContainsFunc(active, sameDevice) {
				active = append(active, path)
			}
		}
		if len(active) > 0 {
			return active, nil
		}
	}
	return nil, fmt.Errorf("rank %d has no active path to rank %d: %v", g.Rank(), rank, peer.Paths())
}

// joinWithoutRankTwo reports Join's error. Every rank outlasts the others' wait,
// since launchers end a job when one of its processes ends.
func joinWithoutRankTwo(ctx context.Context) error {
	defer time.Sleep(time.Second)
	if cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("PMI_ID"), os.Getenv("PMIX_RANK")) == "2" {
		time.Sleep(joinTimeout + 2*time.Second)
		return nil
	}
	start := time.Now()
	_, err := job.Join(ctx, job.Config{JoinTimeout: joinTimeout})
	fmt.Printf("in time: %v, deadline: %v, %v\n", time.Since(start) < joinTimeout+2*time.Second, errors.Is(err, context.DeadlineExceeded), err)
	return nil
}

// tryJoining prints how long Join took, which leaves out starting the process.
func tryJoining(ctx context.Context) error {
	start := time.Now()
	world, err := job.Join(ctx, job.Config{})
	fmt.Println(time.Since(start))
	if err != nil {
		return err
	}
	return world.Close()
}

// desert is killed when the others have its address and wait to hear from it.
func desert(ctx context.Context) error {
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	l, err := launcher.Open(ctx, launcher.Options{
		Getenv: os.Getenv, Rendezvous: os.Getenv("WEFT_RENDEZVOUS"), Fabric: fabric.Config{Key: os.Getenv("WEFT_KEY")},
	})
	if err != nil {
		return err
	}
	if _, err := l.Exchange(ctx, endpoint.Invite().Text(), nil); err != nil {
		return err
	}
	return syscall.Kill(os.Getpid(), syscall.SIGKILL)
}

// useNames has two ranks swap the longest values, through the store and by name.
func useNames(ctx context.Context) (err error) {
	l, err := launcher.Open(ctx, launcher.Options{
		Getenv: os.Getenv, PMIxLibrary: os.Getenv("WEFT_PMIX_LIBRARY"), Fabric: fabric.Config{Key: "a key"},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close(ctx)) }()
	nameOf := func(rank int) string { return fmt.Sprint("any text = \n cmd=abort ", rank) }
	valueOf := func(rank, length int) string { return strings.Repeat(fmt.Sprint(rank, " "), length/2) }
	const longestToken = 4200
	other := 1 - l.Rank

	if err := l.Names.Publish(ctx, nameOf(l.Rank), valueOf(l.Rank, launcher.MaxValue)); err != nil {
		return err
	}
	values, err := l.Exchange(ctx, valueOf(l.Rank, longestToken), []int{other})
	if err != nil {
		return err
	}
	found, err := l.Names.Lookup(ctx, nameOf(other))
	if err != nil {
		return err
	}
	own := "own " + nameOf(l.Rank)
	if err := errors.Join(l.Names.Publish(ctx, own, "v"), l.Names.Unpublish(ctx, own)); err != nil {
		return err
	}
	_, gone := l.Names.Lookup(ctx, own)
	taken := l.Names.Publish(ctx, nameOf(other), "another")
	fmt.Printf("store: %v, name: %v, gone: %v, taken: %v\n",
		values[0] == valueOf(other, longestToken), found == valueOf(other, launcher.MaxValue),
		errors.Is(gone, launcher.ErrNoName), errors.Is(taken, launcher.ErrTaken))
	return nil
}
