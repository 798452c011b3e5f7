package topology

import (
	"io/fs"
	"os"
	"path"
	"slices"
)

// FarInterface reports whether a network interface is known to be on a NUMA node
// where this process may not run.
func FarInterface(name string) bool { return farFromProcess(path.Join("class/net", name)) }

// FarRDMADevice is [FarInterface] for an RDMA device.
func FarRDMADevice(name string) bool { return farFromProcess(path.Join("class/infiniband", name)) }

func farFromProcess(device string) bool {
	allowed, err := AllowedCPUs()
	return err == nil && far(os.DirFS("/sys"), device, allowed)
}

// far takes a device that lists no CPUs as near.
func far(sys fs.FS, device string, allowed []int) bool {
	local := readList(sys, path.Join(device, "device/local_cpulist"))
	return len(local) > 0 && !slices.ContainsFunc(local, func(cpu int) bool {
		_, found := slices.BinarySearch(allowed, cpu)
		return found
	})
}
