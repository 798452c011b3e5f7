// Package numa says which devices are far from this process.
package numa

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// FarInterface reports whether a network interface is known to be on a NUMA node
// where this process may not run.
func FarInterface(name string) bool { return farFromProcess(path.Join("class/net", name)) }

// FarRDMADevice is [FarInterface] for an RDMA device.
func FarRDMADevice(name string) bool { return farFromProcess(path.Join("class/infiniband", name)) }

func farFromProcess(device string) bool {
	var allowed unix.CPUSet
	return unix.SchedGetaffinity(os.Getpid(), &allowed) == nil && far(os.DirFS("/sys"), device, &allowed)
}

// far takes anything that it cannot read as near, since hosts differ in what they show.
func far(sys fs.FS, device string, allowed *unix.CPUSet) bool {
	list, err := fs.ReadFile(sys, path.Join(device, "device/local_cpulist"))
	if err != nil {
		return false
	}
	for item := range strings.SplitSeq(strings.TrimSpace(string(list)), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil {
			return false
		}
		for cpu := first; cpu <= last; cpu++ {
			if allowed.IsSet(int(cpu)) {
				return false
			}
		}
	}
	return true
}
