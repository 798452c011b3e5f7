package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/bench/internal/harness"
)

func TestTableComparesMediansWithTheBetterPeer(t *testing.T) {
	cases, err := chooseCases("lat8,rate8,bw1m")
	require.NoError(t, err)
	rows := rowsOf([]string{"shm"}, cases)
	rows[0].figures = map[contender][]float64{weft: {9, 0.1, 0.2}, libfabric: {0.5}, ucx: {0.25}, floor: {0.064}}
	rows[1].figures = map[contender][]float64{weft: {10e6, 14e6}, libfabric: {8e6}, ucx: {4e6}, floor: {120e6}}
	rows[2].figures = map[contender][]float64{weft: {20000}, libfabric: {5000}, ucx: {10000}, floor: {8000}}

	got := table(rows)
	assert.Contains(t, got, "| shm | 8 B latency (µs) | near | 3 | 0.200 | 0.500 | 0.250 | 0.0640 | 0.80× |\n")
	assert.Contains(t, got, "| shm | 8 B rate, 64 in flight (M msg/s) | near | 2 | 12.0 | 8.00 | 4.00 | 120 | 1.50× |\n")
	assert.Contains(t, got, "| shm | 1 MiB bandwidth (GB/s) | near | 1 | 21.0 | 5.24 | 10.5 | 8.39 | 2.00× |\n")
}

func TestUnknownNamesAreRefused(t *testing.T) {
	_, err := harness.Choose("medium", "shm,udp", allMedia)
	assert.EqualError(t, err, `there is no medium "udp"; choose from shm, tcp`)
	_, err = chooseCases("lat9")
	assert.ErrorContains(t, err, `there is no case "lat9"`)
}

func TestTheTableBySizeMarksLosses(t *testing.T) {
	rows := rowsOf([]string{"tcp"}, sweep()[20:22])
	rows[0].figures = map[contender][]float64{weft: {12}, libfabric: {10}, ucx: {20}}
	rows[1].figures = map[contender][]float64{weft: {1e6}, libfabric: {1e5}, ucx: {5e5}}
	rows = append(rows, row{rows[0].benchCase, "tcp", far, map[contender][]float64{weft: {30}, libfabric: {50}, ucx: {40}}})

	assert.Contains(t, sizeTable(rows), "| Size | tcp latency (µs) | ÷ peer | tcp bandwidth (GB/s) | ÷ peer |\n"+
		"|--:|--:|--:|--:|--:|\n| 1 KiB | 12.0 / 30.0 | **1.20×** / 0.75× | 1.02 / – | 2.00× / – |\n")
	assert.Equal(t, 20.0, sizeChart(rows, "tcp").Panels[0].Series[2].Points[0].Value)
}
