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

	// These and the rest are required even if only one scenario is played.
	sealedBytes
	flowsSeen
	severalFlowsSeen
	mpiRounds
	mpiPathFailures
	counters
)

var counterNames = [counters]string{
	"messages", "one-sided operations", "cancelled sends", "cancelled receives",
	"receives cancelled on a stopped peer", "leftover messages", "bytes on shm", "bytes on tcp", "resent frames",
	"sealed bytes between hosts", "sightings of a flow", "sightings of several flows on a path", "MPI rounds", "MPI path failures",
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
	sum.counts[mpiRounds], sum.counts[mpiPathFailures] = f.mpi.counts()
	return sum
}

func (t totals) String() string {
	var text strings.Builder
	for c, count := range t.counts {
		fmt.Fprintf(&text, "%d %s, ", count, counterNames[c])
	}
	return fmt.Sprintf("%s%.2f cores", &text, t.cores)
}
