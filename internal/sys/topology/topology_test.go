package topology

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sysfs has the nodes' lists of CPUs, and each CPU's list of siblings.
func sysfs(nodes map[int]string, siblings ...string) fstest.MapFS {
	sys := fstest.MapFS{}
	for id, list := range nodes {
		sys[fmt.Sprintf("devices/system/node/node%d/cpulist", id)] = &fstest.MapFile{Data: []byte(list + "\n")}
	}
	for cpu, list := range siblings {
		sys[fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: []byte(list + "\n")}
	}
	return sys
}

func TestRead(t *testing.T) {
	all := []int{0, 1, 2, 3}
	for name, c := range map[string]struct {
		sys  fstest.MapFS
		cpus []int
		want string
	}{
		"one node":            {sysfs(map[int]string{0: "0-3"}, "0,2", "1,3", "0,2", "1,3"), all, "[{0 [[0 2] [1 3]]}]"},
		"four nodes":          {sysfs(map[int]string{0: "3", 1: "2", 2: "1", 3: "0"}), all, "[{0 [[3]]} {1 [[2]]} {2 [[1]]} {3 [[0]]}]"},
		"a node with no CPUs": {sysfs(map[int]string{0: "", 1: "0-3"}, "0-3"), all, "[{1 [[0 1 2 3]]}]"},
		"gaps":                {sysfs(map[int]string{8: "0,64", 252: "2000"}), []int{0, 64, 2000}, "[{8 [[0] [64]]} {252 [[2000]]}]"},
		"nothing":             {sysfs(nil), all, "[{0 [[0] [1] [2] [3]]}]"},
		"junk":                {sysfs(map[int]string{1: "x", 2: "3-1"}, "-", "0-99999"), all[:2], "[{0 [[0] [1]]}]"},
		"part of the machine": {sysfs(map[int]string{0: "0-1", 1: "2-3"}, "0-1", "0-1", "2-3", "2-3"), []int{3}, "[{1 [[3]]}]"},
		"a core on two nodes": {sysfs(map[int]string{0: "0", 1: "1"}, "0-1", "0-1"), all[:2], "[{0 [[0]]} {1 [[1]]}]"},
	} {
		assert.Equal(t, c.want, fmt.Sprint(read(c.sys, c.cpus).Nodes), name)
	}
}

func TestRanksSpreadOverNodesByTheirCores(t *testing.T) {
	host := read(sysfs(map[int]string{0: "0-3", 4: "4-5"}), []int{0, 1, 2, 3, 4, 5})
	assert.Equal(t, "[[0]]", fmt.Sprint(host.ByCore(1)))
	assert.Equal(t, "[[0] [1] [4]]", fmt.Sprint(host.ByCore(3)))
	assert.Equal(t, "[[0] [1] [2] [3] [4] [5]]", fmt.Sprint(host.ByCore(6)))
	assert.Equal(t, "[[0] [1] [2] [3] [0] [1] [4] [5] [4]]", fmt.Sprint(host.ByCore(9)))
	assert.Equal(t, "[[0 1 2 3] [0 1 2 3] [4 5]]", fmt.Sprint(host.ByNode(3)))
}

func TestLocalHasEveryAllowedCPUOnce(t *testing.T) {
	host, err := Local()
	require.NoError(t, err)
	allowed, err := AllowedCPUs()
	require.NoError(t, err)
	var cpus []int
	for _, node := range host.Nodes {
		for _, core := range node.Cores {
			cpus = append(cpus, core...)
		}
	}
	assert.ElementsMatch(t, allowed, cpus)
}

// FuzzLists checks that whatever sysfs says, each CPU gets one place, and each rank a CPU.
func FuzzLists(f *testing.F) {
	f.Add("0-1", "2,3", "0,2", "1-3")
	f.Add("0-8191", "0-8192", "3-1", "0-3,0-3,")
	f.Fuzz(func(t *testing.T, node0, node1, siblings0, siblings1 string) {
		sys, allowed := sysfs(map[int]string{0: node0, 1: node1}, siblings0, siblings1), []int{0, 1, 2, 3, 64}
		require.LessOrEqual(t, len(readList(sys, "devices/system/node/node0/cpulist")), maxCPUs)
		host := read(sys, allowed)
		var placed []int
		for _, node := range host.Nodes {
			placed = append(placed, slices.Concat(node.Cores...)...)
		}
		require.ElementsMatch(t, allowed, placed)
		for _, places := range [][][]int{host.ByCore(7), host.ByNode(7)} {
			require.Len(t, places, 7)
			for _, cpus := range places {
				require.NotEmpty(t, cpus)
			}
		}
	})
}
