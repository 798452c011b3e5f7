//go:build soak

package soak

import (
	"fmt"
	"strings"
	"time"
)

// A counter is one kind of work that the soak must have done.
type counter int

const (
	messages counter = iota
	accesses
	cancelledSends
	cancelledReceives
	cancelledWhileStopped
	leftovers
	shmBytes
	tcpBytes
	resends
	flowsSeen
	counters
)

var counterNames = [counters]string{
	"messages", "one-sided operations", "cancelled sends", "cancelled receives",
	"receives cancelled on a stopped peer", "leftover messages", "bytes on shm", "bytes on tcp", "resent frames", "sightings of a flow",
}

// totals are the work of all ranks, the dead ones included.
type totals struct {
	counts [counters]uint64
	cores  float64
}

func (f *fleet) totals(start time.Time) (sum totals) {
	for _, r := range f.reports {
		for c, count := range r.Counts {
			sum.counts[c] += count
		}
		sum.cores += r.CPU.Seconds() / time.Since(start).Seconds()
	}
	return sum
}

func (t totals) String() string {
	var text strings.Builder
	for c, count := range t.counts {
		fmt.Fprintf(&text, "%d %s, ", count, counterNames[c])
	}
	return fmt.Sprintf("%s%.2f cores", &text, t.cores)
}
