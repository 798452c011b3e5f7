package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func requireNineFinish(t *testing.T, j jobtest.Job, rounds int, split bool) {
	var want []string
	for _, rank := range busy {
		want = append(want, fmt.Sprintf("rank %d finished %d rounds", rank, rounds))
	}
	require.Equal(t, want, j.Run(t, fmt.Sprint("-rounds=", rounds), fmt.Sprint("-split=", split)))
}

func TestNineRanksOutlastTheRest(t *testing.T) {
	requireNineFinish(t, jobtest.Job{Ranks: 56}, 20, false)
}
