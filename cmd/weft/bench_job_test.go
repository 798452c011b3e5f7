package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/cli/bench"
)

func startBenchJob(t *testing.T, ranks string, flags ...string) *process {
	t.Helper()
	return start(t, append([]string{"run", "-n", ranks, program, "bench", "--size", "8", "--iters", "4"}, flags...)...)
}

func TestBenchAsAJobReportsOnce(t *testing.T) {
	for _, ranks := range []string{"1", "2"} {
		file := filepath.Join(t.TempDir(), "sweep.svg")
		report := decode[benchReport](t, startBenchJob(t, ranks, "--verify", "--json", "--svg", file).succeeds(t))
		assert.Equal(t, "shm", report.Provider)
		assert.FileExists(t, file)
	}
}

func TestBenchAsAJobSaysWhyItFails(t *testing.T) {
	assert.Equal(t, 1, strings.Count(startBenchJob(t, "3").fails(t, exitFailure), "this job has 3 ranks; start 2"))
	assert.Contains(t, startBenchJob(t, "2", "--svg", t.TempDir()).fails(t, exitFailure), "is a directory")
}

func TestBenchAsAJobPinsEveryThread(t *testing.T) {
	first, second, err := bench.FirstCPUs()
	require.NoError(t, err)
	dir := t.TempDir()
	start(t, "run", "-n", "2", "/bin/sh", "-c", `echo $$ >"$0/$PMI_RANK"; exec "$@"`, dir,
		program, "bench", "lat", "--pin", "--size", "8", "--iters", "1000000000000")
	for rank, cpu := range []int{second, first} {
		assert.Eventually(t, func() bool {
			text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint(rank)))
			pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
			return isPinned(pid, cpu)
		}, timeout, pollInterval, "rank %d", rank)
	}
}
