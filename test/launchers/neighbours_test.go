//go:build launchers

package launchers

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/job"
)

// A meeting is what a rank reports after talking to its neighbours.
type meeting struct {
	Rank  int
	CPUs  string           // as the kernel lists those that it may use
	Paths map[int][]string // the provider of each active path, by neighbour
}

// neighbours are at most 16 in a job of up to 1,024: those that joining connects
// a rank to, and six at fixed distances.
func neighbours(rank, size int) []int {
	var ranks []int
	for other := range size {
		apart := min((rank-other+size)%size, (other-rank+size)%size)
		if other != rank && (other == rank&(rank-1) || rank == other&(other-1) || slices.Contains([]int{1, 7, 240}, apart)) {
			ranks = append(ranks, other)
		}
	}
	return ranks
}

// swap sends a byte to each of the ranks, and receives one from each.
func swap(ctx context.Context, g *job.Group, ranks []int) error {
	for _, rank := range ranks {
		if err := g.Send(ctx, rank, 0, []byte{1}); err != nil {
			return err
		}
	}
	for _, rank := range ranks {
		if _, err := g.Recv(ctx, rank, 0, make([]byte, 1)); err != nil {
			return err
		}
	}
	return nil
}

func meetNeighbours(ctx context.Context, g *job.Group) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	cpus := regexp.MustCompile(`Cpus_allowed_list:\s*(\S+)`).FindSubmatch(status)[1]
	report := meeting{Rank: g.Rank(), CPUs: string(cpus), Paths: map[int][]string{}}
	ranks := neighbours(g.Rank(), g.Size())
	if err := swap(ctx, g, ranks); err != nil {
		return err
	}
	for _, rank := range ranks {
		report.Paths[rank], err = settledPaths(ctx, g, rank)
		if err != nil {
			return err
		}
	}
	if err := swap(ctx, g, ranks); err != nil { // so that none leaves while another looks
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}

// settledPaths waits for shm, or for every rail that both hosts have.
func settledPaths(ctx context.Context, g *job.Group, rank int) ([]string, error) {
	var railsOf []int
	if err := json.Unmarshal([]byte(os.Getenv("RAILS_BY_RANK")), &railsOf); err != nil {
		return nil, err
	}
	for ; ; time.Sleep(200 * time.Millisecond) {
		paths, err := activePaths(ctx, g, rank)
		var providers []string
		for _, path := range paths {
			providers = append(providers, path.Provider)
		}
		if slices.Contains(providers, "shm") || len(providers) >= min(railsOf[rank], railsOf[g.Rank()]) || ctx.Err() != nil {
			return providers, err
		}
	}
}

// A layout says where each rank is.
type layout struct {
	hostOf []int // by rank
	rails  []int // by host
}

func (l layout) railsByRank() string {
	var rails []int
	for _, host := range l.hostOf {
		rails = append(rails, l.rails[host])
	}
	text, _ := json.Marshal(rails) // it cannot fail
	return "RAILS_BY_RANK=" + string(text)
}

// check asserts that each pair used shm exactly if it shares a host, and otherwise
// every rail that both have. It returns the reports by rank.
func (l layout) check(t *testing.T, lines []string) map[int]meeting {
	t.Helper()
	reports := map[int]meeting{}
	pairs := map[string]int{}
	for _, line := range lines {
		var got meeting
		require.NoError(t, json.Unmarshal([]byte(line), &got), line)
		want := map[int][]string{}
		for _, other := range neighbours(got.Rank, len(l.hostOf)) {
			here, there := l.hostOf[got.Rank], l.hostOf[other]
			want[other] = []string{"shm"}
			if here != there {
				want[other] = slices.Repeat([]string{"tcp"}, min(l.rails[here], l.rails[there]))
			}
			pairs[want[other][0]]++
		}
		require.Equal(t, want, got.Paths, "rank %d", got.Rank)
		assert.LessOrEqual(t, len(got.Paths), 16)
		reports[got.Rank] = got
	}
	require.Len(t, reports, len(l.hostOf))
	assert.Len(t, pairs, 2, "both kinds of pair")
	t.Logf("%d pairs by shm, %d by tcp", pairs["shm"]/2, pairs["tcp"]/2)
	return reports
}
