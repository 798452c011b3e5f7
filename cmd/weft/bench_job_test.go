package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
	cpus, err := allowedCPUs(2)
	require.NoError(t, err)
	dir := t.TempDir()
	start(t, "run", "-n", "2", "/bin/sh", "-c", `echo $$ >"$0/$PMI_RANK"; exec "$@"`, dir,
		program, "bench", "lat", "--pin", "--size", "8", "--iters", "1000000000000")
	for rank, cpu := range []int{cpus[len(cpus)-1], cpus[0]} {
		assert.Eventually(t, func() bool {
			pid, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint(rank)))
			threads, _ := filepath.Glob(fmt.Sprintf("/proc/%s/task/*/status", strings.TrimSpace(string(pid))))
			for _, thread := range threads {
				if status, _ := os.ReadFile(thread); !strings.Contains(string(status), fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpu)) {
					return false
				}
			}
			return len(threads) > 1
		}, patience, pollInterval, "rank %d", rank)
	}
}
