package cpu

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// HasQuota reports whether a cgroup gives this process less time than its cores have.
var HasQuota = sync.OnceValue(func() bool { return quota(os.DirFS("/")) < float64(runtime.NumCPU()) })

// quota is the least number of cores that any of the process's cgroups, or their parents, allows.
func quota(root fs.FS) float64 {
	cores := float64(1 << 20)
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...)) // a missing file sets no limit
		return string(text)
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// A container may see its own group at the root, and its full name here.
		for dir, last := path.Join("/", fields[len(fields)-1]), ""; dir != last; dir, last = path.Dir(dir), dir {
			v1 := path.Join("sys/fs/cgroup/cpu", dir)
			cores = least(cores, read("sys/fs/cgroup", dir, "cpu.max"))
			cores = least(cores, read(v1, "cpu.cfs_quota_us")+read(v1, "cpu.cfs_period_us"))
		}
	}
	return cores
}

// least lowers cores to a limit in the form "quota period", if that is one.
func least(cores float64, limit string) float64 {
	fields := strings.Fields(limit)
	if len(fields) != 2 {
		return cores
	}
	allowed, _ := strconv.ParseUint(fields[0], 10, 64) // "max" and -1 become zero
	period, _ := strconv.ParseUint(fields[1], 10, 64)
	if allowed == 0 || period == 0 {
		return cores
	}
	return min(cores, float64(allowed)/float64(period))
}
