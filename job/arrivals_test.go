package job

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhoCountsAsMissing(t *testing.T) {
	for _, seq := range []uint64{1, 63, 64, 1 << 40} { // an entry holds only 7 bits of a phase
		at := func(steps int) progress { return progressPhase | progress(int(2*seq)+steps) }
		earlier, idle, calling, done := at(-1), at(0), at(1), at(2)
		for _, test := range []struct {
			table []progress
			want  []int
		}{
			{[]progress{calling, done, progressGone}, nil},
			{[]progress{calling, idle, progressSilent}, []int{1, 2}},
			{[]progress{calling, earlier, progressSilent}, []int{2}},
			{[]progress{calling, earlier, calling}, []int{1}},
		} {
			check := arrivalCheck{table: test.table, done: make(chan struct{})}
			close(check.done)
			assert.Equal(t, test.want, check.missing(seq), "%v in collective %d", test.table, seq)
		}
	}
}

func TestRankMissingFromAGroupWithTwoSides(t *testing.T) {
	ctx, dir := patient(t), t.TempDir()
	connected := background(t, startJob(t, 2, namesIn(dir)), connecting(ctx, "name"))
	server := background(t, startJob(t, 1, namesIn(dir)), accepting(ctx, "name"))()[0]
	client := connected()[0]
	ended := make(chan error)
	go func() { ended <- client.Barrier(ctx) }()
	eventually(t, "it is in the barrier", func() bool { return client.coll.phase.Load()%2 == 1 })

	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	for i, err := range []error{server.Barrier(brief), <-ended} {
		broken, ok := errors.AsType[*BrokenError](err)
		require.True(t, ok, "%v", err)
		assert.Equal(t, []int{1}, broken.Missing())
		assert.Equal(t, i == 0, broken.Remote)
		assert.ErrorContains(t, err, []string{"by remote rank 1,", "by rank 1 (world rank 1),"}[i])
	}
}
