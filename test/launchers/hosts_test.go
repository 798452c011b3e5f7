//go:build launchers

package launchers

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/ranks"
	"github.com/weft-fabric/weft/internal/sys/topology"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestNineHundredAndSixtyRanksOnTwentyHosts(t *testing.T) {
	const hosts, ranksPerHost = 20, 48
	l := layout{rails: slices.Repeat([]int{2}, hosts)}
	for rank := range hosts * ranksPerHost {
		l.hostOf = append(l.hostOf, rank/ranksPerHost)
	}
	cluster := lab.NewCluster(t, l.rails...)
	var stdout, stderr bytes.Buffer
	job, err := ranks.Start(ranks.Spec{
		Count: len(l.hostOf), Program: self, Args: []string{"neighbours"}, Stdout: &stdout, Stderr: &stderr,
		Env:  cluster.Hosts[0].With(l.railsByRank()).Command(self).Env,
		Wrap: func(rank int) []string { return cluster.Enter(l.hostOf[rank]) },
	})
	require.NoError(t, err)
	require.NoError(t, job.Wait(), "%.4000s", &stderr)
	l.check(t, linesOf(stdout.String()))
}

// A machine is a kind of host. In its files, A and B stand for two real CPUs.
type machine struct {
	name  string
	rails int
	nodes map[int]string // each one's list of CPUs
	near  []string       // the CPUs near each rail
	bound [2]string      // where --bind numa puts two ranks
}

var machines = []machine{
	{"one node", 2, map[int]string{0: "A,B"}, []string{"A,B", "A,B"}, [2]string{"A,B", "A,B"}},
	{"four nodes", 4, map[int]string{0: "B", 1: "4000-4007", 2: "A", 3: "4008-4015"}, []string{"B", "4000-4007", "A", "4008-4015"}, [2]string{"B", "A"}},
	{"a node with no CPUs", 1, map[int]string{0: "", 1: "A,B"}, []string{""}, [2]string{"A,B", "A,B"}},
	{"gaps in the numbering", 3, map[int]string{8: "A", 252: "B"}, []string{"B", "A"}, [2]string{"A", "B"}},
	{"no sysfs", 2, nil, nil, [2]string{"A,B", "A,B"}},
}

func (m machine) sysfs(t *testing.T, cpus *strings.Replacer) string {
	root := t.TempDir()
	for id, list := range m.nodes {
		writeFile(t, filepath.Join(root, fmt.Sprintf("devices/system/node/node%d/cpulist", id)), cpus.Replace(list)+"\n")
	}
	for rail, list := range m.near {
		writeFile(t, filepath.Join(root, "class/net", lab.Device(rail), "device/local_cpulist"), cpus.Replace(list)+"\n")
	}
	return root
}

// Each host binds its own ranks with weft run, and all meet at a rendezvous.
func TestUnlikeHostsInAnyOrder(t *testing.T) {
	local, err := topology.Local()
	require.NoError(t, err)
	usable := slices.Concat(local.ByNode(len(local.Nodes))...)
	slices.Sort(usable)
	usable = slices.Compact(usable)
	require.GreaterOrEqual(t, len(usable), 2, "the test needs two CPUs")
	a, b := strconv.Itoa(usable[0]), strconv.Itoa(usable[1])
	cpus := strings.NewReplacer("A", a, "B", b)

	var rails []int
	for _, m := range machines {
		rails = append(rails, m.rails)
	}
	cluster := lab.NewCluster(t, rails...)

	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			byRank := random.Perm(len(machines))
			l := layout{rails: rails}
			for _, host := range byRank {
				l.hostOf = append(l.hostOf, host, host)
			}
			var runs []*run
			for _, host := range random.Perm(len(machines)) {
				on := cluster.Hosts[host].
					With(l.railsByRank(), "WEFT_KEY=k").
					Under("sh", "-c", `mount --bind "$0" /sys && exec "$@"`, machines[host].sysfs(t, cpus)).
					Under("taskset", "-c", a+","+b)
				rank := fmt.Sprintf(`WEFT_RANK=$((%d + PMI_RANK)) WEFT_SIZE=%d WEFT_RENDEZVOUS=%s:7000 exec "$0" neighbours`,
					slices.Index(l.hostOf, host), len(l.hostOf), cluster.Address(byRank[0]))
				runs = append(runs, start(t, on, weft, "run", "-n", "2", "--bind", "numa", "sh", "-c", rank, self))
			}
			var lines []string
			for _, r := range runs {
				lines = append(lines, r.lines()...)
			}
			for rank, report := range l.check(t, lines) {
				m := machines[l.hostOf[rank]]
				assert.Equal(t, cpus.Replace(m.bound[rank%2]), strings.ReplaceAll(report.CPUs, "-", ","), "rank %d, on the host with %s", rank, m.name)
			}
		})
	}
}
