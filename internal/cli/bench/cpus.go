package bench

import "github.com/weft-fabric/weft/internal/sys/topology"

// FirstCPUs returns the two lowest CPUs on which this process may run, to pin a side to
// each. They are the same if it has only one.
func FirstCPUs() (first, second int, err error) {
	cpus, err := topology.AllowedCPUs()
	if err != nil {
		return 0, 0, err
	}
	return cpus[0], cpus[min(1, len(cpus)-1)], nil
}
