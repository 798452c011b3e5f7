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
	shmBytes
	tcpBytes
	resends
	counters
)

var counterNames = [counters]string{
	"messages", "one-sided operations", "cancelled sends", "cancelled receives", "bytes on shm", "bytes on tcp", "resent frames",
}

// A tally is the work of all ranks, the dead ones included.
type tally struct {
	counts [counters]uint64
	cores  float64
}

func (f *fleet) tally(start time.Time) (sum tally) {
	for _, r := range f.reports {
		for c, count := range r.Counts {
			sum.counts[c] += count
		}
		sum.cores += r.CPU.Seconds() / time.Since(start).Seconds()
	}
	return sum
}

func (t tally) String() string {
	var text strings.Builder
	for c, count := range t.counts {
		fmt.Fprintf(&text, "%d %s, ", count, counterNames[c])
	}
	return fmt.Sprintf("%s%.2f cores", &text, t.cores)
}
