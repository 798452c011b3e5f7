//go:build lab

package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/job"
)

func fileExists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// shrinkAfterCut shrinks a group whose first ranks, and so first coordinators, are on the last of three hosts.
var shrinkAfterCut = newPart("shrink after cut", func(ctx context.Context, world *job.Group, args []string) error {
	g, err := world.Split(ctx, 0, -(world.Rank() % 3))
	if err == nil {
		err = os.WriteFile(filepath.Join(args[0], fmt.Sprint(world.Rank())), nil, 0o600)
	}
	if err != nil {
		return err
	}
	for !fileExists(args[0], "cut") {
		time.Sleep(10 * time.Millisecond)
	}
	survivors, err := g.Shrink(ctx)
	if err != nil {
		return err
	}
	count := []int{1}
	err = job.Allreduce(ctx, survivors, job.Sum, count, count)
	fmt.Println(count[0], "of", survivors.Size())
	return err
})

func TestEachPartShrinksWhenAHostIsCutOff(t *testing.T) {
	cluster, dir := lab.NewCluster(t, 1, 1, 1), t.TempDir()
	running := jobtest.Job{Ranks: 18, Cluster: cluster, KeepGoing: true, Env: []string{"WEFT_PEER_TIMEOUT=4s"}}.Start(t, shrinkAfterCut, dir)
	require.Eventually(t, func() bool {
		ready, _ := os.ReadDir(dir)
		return len(ready) == 18
	}, lab.Patience, 10*time.Millisecond)
	const dropAll = "add table inet cut; add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname != lo drop"
	output, err := cluster.Hosts[2].Command("nft", dropAll).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cut"), nil, 0o600))
	lines, _ := running.Outcome() // Close may report what the cut lost
	assert.Equal(t, slices.Concat(slices.Repeat([]string{"12 of 12"}, 12), slices.Repeat([]string{"6 of 6"}, 6)), lines)
}
