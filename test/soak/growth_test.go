//go:build soak

package soak

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// resources are what a process could leak, in the order of gauges.
type resources [len(gauges)]int

// A gauge's slack allows for the faults and the traffic of the moment.
var gauges = [...]struct {
	name  string
	slack int
}{
	{"descriptors", 6}, {"goroutines", 6}, {"segments", 2}, {"KiB of heap", 4 << 10}, {"KiB resident", 32 << 10},
}

func measureResources() (resources, error) {
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	flows := countFlows()
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return resources{}, err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return resources{}, err
	}
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return resources{}, err
	}
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	return resources{
		len(descriptors) - flows, runtime.NumGoroutine(), strings.Count(string(maps), "/memfd:weft"),
		int(memory.HeapAlloc >> 10), resident * os.Getpagesize() >> 10,
	}, err
}

// countFlows counts the sockets that come and go with the load, by more than the slack
// for descriptors. One that outlives its flow still shows as growth.
func countFlows() (flows int) {
	for _, peer := range self.endpoint.Stats().Peers {
		for _, path := range peer.Paths {
			flows += path.Flows
		}
	}
	return flows
}

// checkGrowth compares the last quarter of a rank's life with the second. The
// first is for its pools and rings to fill.
func checkGrowth(t *testing.T, r *rank) {
	quarter := max(1, len(r.history)/4)
	var changes []string
	for i, gauge := range gauges {
		early, late := median(r.history[quarter:2*quarter], i), median(r.history[len(r.history)-quarter:], i)
		changes = append(changes, fmt.Sprintf("%d to %d %s", early, late, gauge.name))
		assert.LessOrEqual(t, late, early+gauge.slack, "%v holds more %s than it did", r, gauge.name)
	}
	fmt.Printf("%v: %s\n", r, strings.Join(changes, ", "))
}

func median(samples []resources, gauge int) int {
	var values []int
	for _, sample := range samples {
		values = append(values, sample[gauge])
	}
	slices.Sort(values)
	return values[len(values)/2]
}
