// Package topology reads this host's cores and NUMA nodes from sysfs, to bind
// ranks and to prefer the NICs that are near them.
//
// It describes one host, and nothing from it is ever compared with another's.
// Hosts may have gaps in their numbering, nodes without CPUs, or no sysfs at all,
// so whatever cannot be read is taken in the simplest way, and is never an error.
package topology

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Host is the part of a machine that a process may use.
type Host struct {
	Nodes []Node // those with such a CPU, by ID; never empty
}

// A Node is a NUMA node.
type Node struct {
	ID    int
	Cores []Core // by their first CPU
}

// A Core is the CPUs that are threads of one core, in ascending order.
type Core []int

// Local describes the CPUs on which this process may run.
func Local() (Host, error) {
	cpus, err := AllowedCPUs()
	if err != nil {
		return Host{}, err
	}
	return read(os.DirFS("/sys"), cpus), nil
}

// read places some CPUs, given in ascending order, by a sysfs tree. One that no node
// lists is on node 0, and one with no known siblings is a core by itself.
func read(sys fs.FS, cpus []int) Host {
	nodeOf := map[int]int{}
	lists, _ := fs.Glob(sys, "devices/system/node/node[0-9]*/cpulist") // the pattern is sound
	for _, list := range lists {
		if id, err := strconv.Atoi(strings.TrimPrefix(path.Base(path.Dir(list)), "node")); err == nil {
			for _, cpu := range readList(sys, list) {
				nodeOf[cpu] = id
			}
		}
	}
	nodes := map[int]Node{}
	unplaced := map[int]bool{}
	for _, cpu := range cpus {
		unplaced[cpu] = true
	}
	for _, cpu := range cpus {
		if !unplaced[cpu] {
			continue
		}
		id := nodeOf[cpu]
		var core Core
		siblings := readList(sys, fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		for _, thread := range append([]int{cpu}, siblings...) {
			if unplaced[thread] && nodeOf[thread] == id {
				core = append(core, thread)
				delete(unplaced, thread)
			}
		}
		nodes[id] = Node{id, append(nodes[id].Cores, core)}
	}
	return Host{slices.SortedFunc(maps.Values(nodes), func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })}
}

// readList reads a list such as "0-7,16". It is empty if it makes no sense.
func readList(sys fs.FS, name string) []int {
	text, err := fs.ReadFile(sys, name)
	if err != nil {
		return nil
	}
	var cpus []int
	for item := range strings.SplitSeq(strings.TrimSpace(string(text)), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || len(cpus)+int(last-first) >= maxCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, int(cpu))
		}
	}
	return cpus
}
