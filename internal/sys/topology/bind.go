package topology

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// maxCPUs is the most that a kernel can be built for.
const maxCPUs = 8192

// ByCore gives each rank one core. Ranks are spread evenly over the nodes, with
// neighbours together, and share cores only when there are too few.
func (h Host) ByCore(ranks int) [][]int {
	var places [][]int
	for i, count := range h.shares(ranks) {
		cores := h.Nodes[i].Cores
		for n := range count {
			places = append(places, cores[n%len(cores)])
		}
	}
	return places
}

// ByNode gives each rank all of the node that ByCore would put it on.
func (h Host) ByNode(ranks int) [][]int {
	var places [][]int
	for i, count := range h.shares(ranks) {
		cpus := slices.Concat(h.Nodes[i].Cores...)
		slices.Sort(cpus)
		places = append(places, slices.Repeat([][]int{cpus}, count)...)
	}
	return places
}

// shares deals ranks to nodes, each to the one that it leaves least crowded.
func (h Host) shares(ranks int) []int {
	shares := make([]int, len(h.Nodes))
	crowding := func(i int) float64 { return float64(shares[i]+1) / float64(len(h.Nodes[i].Cores)) }
	for range ranks {
		best := 0
		for i := range shares {
			if crowding(i) < crowding(best) {
				best = i
			}
		}
		shares[best]++
	}
	return shares
}

// StartOn moves the calling thread to some CPUs while it starts a program, which
// stays there. Binding any later would miss the first threads of its runtime. With no
// CPUs, the program may run anywhere.
func StartOn(cpus []int, start func() error) error {
	if len(cpus) == 0 {
		return start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, only := unix.NewCPUSet(maxCPUs), unix.NewCPUSet(maxCPUs)
	for _, cpu := range cpus {
		only.Set(cpu)
	}
	err := unix.SchedGetaffinityDynamic(0, before)
	if err == nil {
		err = unix.SchedSetaffinityDynamic(0, only)
	}
	if err != nil {
		return fmt.Errorf("bind to CPUs %v: %w", cpus, err)
	}
	defer unix.SchedSetaffinityDynamic(0, before) //nolint:errcheck // it could run there a moment ago
	return start()
}

// AllowedCPUs lists those on which this process may run, in ascending order.
func AllowedCPUs() ([]int, error) {
	set := unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(os.Getpid(), set); err != nil {
		return nil, fmt.Errorf("list this process's CPUs: %w", err)
	}
	var cpus []int
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
