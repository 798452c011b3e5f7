package test

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// holdings are the things that a process could leak.
type holdings struct {
	Descriptors, Segments, Goroutines int
	Files                             string // what the descriptors are, to explain a failure
}

var countHoldings = lab.NewRole("count holdings", func(context.Context, *lab.Rank, lab.None) (holdings, error) {
	time.Sleep(time.Nanosecond) // the runtime opens its poller for the first timer, and keeps it
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return holdings{}, err
	}
	var files []string
	for _, descriptor := range descriptors {
		file, _ := os.Readlink("/proc/self/fd/" + descriptor.Name()) // the directory's own has closed
		files = append(files, file)
	}
	segments, err := mappedSegments()
	return holdings{len(descriptors), len(segments), runtime.NumGoroutine(), strings.Join(files, " ")}, err
})

// mappedSegments returns the lines of /proc/self/maps that are Weft's memory.
func mappedSegments() ([]string, error) { return mappings("/memfd:weft") }

func mappings(word string) ([]string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(maps))), func(line string) bool {
		return !strings.Contains(line, word)
	}), err
}

// holdingsOf takes the lowest of a few counts, since the harness's goroutine for
// one call may still be ending during the next.
func holdingsOf(p *lab.Process) holdings {
	h := countHoldings.Run(p, lab.None{})
	for range 3 {
		h.Goroutines = min(h.Goroutines, countHoldings.Run(p, lab.None{}).Goroutines)
	}
	return h
}

// awaitHoldings waits until p holds no more than it did before.
func awaitHoldings(t *testing.T, p *lab.Process, before holdings) {
	t.Helper()
	var now holdings
	defer func() { assert.True(t, now.within(before), "%s holds %+v, and held %+v", p, now, before) }()
	lab.Await(t, "all is freed", func() bool {
		now = countHoldings.Run(p, lab.None{})
		return now.within(before)
	})
}

func (h holdings) within(limit holdings) bool {
	return h.Descriptors <= limit.Descriptors && h.Segments <= limit.Segments && h.Goroutines <= limit.Goroutines
}
