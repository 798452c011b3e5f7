package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/bench/internal/pair"
)

func TestMain(m *testing.M) {
	if pair.Side() != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestATinyRunFillsTheTable(t *testing.T) {
	t.Setenv("FI_PROVIDER", "shm")
	var out strings.Builder
	require.NoError(t, run([]string{"-rounds", "2", "-scale", "0.001"}, &out))
	assert.Contains(t, out.String(), "Weft on shm")
	assert.Equal(t, len(workloads)+2, strings.Count(out.String(), "× |"))
}

func TestTheTableGivesARatioOfMedians(t *testing.T) {
	rows := make([]row, len(workloads))
	for i := range rows {
		rows[i] = row{weft: []float64{1, 100e-6, 50e-6}, tcp: []float64{200e-6, 400e-6}, unix: []float64{200e-6}, messages: []float64{80e-6}}
	}
	assert.Contains(t, table(rows, "shm"), "| 64 B round trip (µs) | 100.00 | 300.00 | 200.00 | 2.00× | 80.00 | 1.25× |")
	assert.Contains(t, table(rows, "shm"), "| 1 MiB writes and reads (GB/s) | 10.49 | 3.50 | 5.24 | 2.00× | | |")
}
