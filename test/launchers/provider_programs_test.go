//go:build launchers && plugins

package launchers

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestProviderCarriesMessagesAndWindows(t *testing.T) {
	spy := compile(t, "spy", "cc", "-shared", "-fPIC")
	one, two := lab.NewCluster(t, 1), lab.NewCluster(t, 2, 2)
	forEachMPI(t, func(t *testing.T, m mpi) {
		program := m.compile(t, "traffic")
		for ranks, where := range map[int]placement{3: everyHost(one, 3), 4: everyHost(two, 2)} {
			job := m.start(t, where, ranks, "env", "LD_PRELOAD="+spy, program)
			assert.Equal(t, []string{fmt.Sprint(ranks, " ranks agree")}, job.lines())
			assert.Subset(t, linesOf(job.stderr.String()), []string{"spy: write", "spy: read", "spy: atomic"}, "windows go by FI_RMA and FI_ATOMIC")
		}
	})
}

func TestProviderLetsRanksLeaveEarly(t *testing.T) {
	cluster := lab.NewCluster(t, 1)
	forMPIs(t, []mpi{mpich, openMPI4}, func(t *testing.T, m mpi) {
		assert.Equal(t, []string{"128 ranks agree"}, m.start(t, everyHost(cluster, 128), 128, m.compile(t, "early")).lines())
	})
}

// Open MPI 5's mpirun misreads its own messages after a spawn across hosts, on its own tcp too, and may then crash.
var spawningMPIs = []mpi{mpich, openMPI4}

// This has no windows, since Open MPI miscounts the ranks on such hosts and hangs in making one, on any provider.
func TestProviderTellsApartHostsOfOneName(t *testing.T) {
	cluster := lab.NewCluster(t, 2, 2, 2)
	forMPIs(t, spawningMPIs, func(t *testing.T, m mpi) {
		// The ranks of a host, spawned or not, append to a file named for its network namespace.
		traces := t.TempDir()
		traced := writeFile(t, filepath.Join(t.TempDir(), "traced"), `#!/bin/sh
exec strace -f --seccomp-bpf -qq -e trace=bind,connect -A -o "$TRACES/$(stat -Lc %i /proc/self/ns/net)" "$PROGRAM" "$0"
`)
		where := everyHost(cluster, 2, "LAB_HOSTNAME=node", "TRACES="+traces, "PROGRAM="+m.compile(t, "spawn"))
		assert.Equal(t, []string{"6 ranks agree"}, m.start(t, where, 4, traced).lines())

		hosts, err := filepath.Glob(filepath.Join(traces, "*"))
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(hosts), 2)
		for _, host := range hosts {
			trace, err := os.ReadFile(host)
			require.NoError(t, err)
			tried := shmSockets(trace, "connect")
			assert.NotEmpty(t, tried, "neighbours use shared memory")
			assert.Subset(t, shmSockets(trace, "bind"), tried, "a rank tries only its own host's")
		}
	})
}

// shmSockets lists the sockets of Weft's shm provider that a system call was given.
func shmSockets(trace []byte, call string) (names []string) {
	for _, match := range regexp.MustCompile(call+`\(\d+, \{sa_family=AF_UNIX, sun_path=@"(weft[^"]*)"`).FindAllSubmatch(trace, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

func TestProviderJoinsTwoJobs(t *testing.T) {
	cluster := lab.NewCluster(t, 2, 2, 2, 2)
	forMPIs(t, spawningMPIs, func(t *testing.T, m mpi) {
		program, port := m.compile(t, "meet"), filepath.Join(t.TempDir(), "port")
		if m.name != mpich.name {
			// Jobs of two mpiruns need a name server, and Debian's ompi-server hangs them on Open MPI's own tcp too.
			assert.Equal(t, []string{"4 ranks agree", "4 ranks agree"}, m.start(t, everyHost(cluster, 1), 2, program, "both", port).lines())
			return
		}
		accepting := m.start(t, placement{cluster: cluster, hosts: []int{0, 1}, slots: 1}, 2, program, "accept", port)
		connecting := m.start(t, placement{cluster: cluster, hosts: []int{2, 3}, slots: 1}, 2, program, "connect", port)
		assert.Equal(t, []string{"4 ranks agree"}, connecting.lines())
		assert.Equal(t, []string{"4 ranks agree"}, accepting.lines())
	})
}

// linesIn reads a file that another process is yet to write, or to finish.
func linesIn(name string) []string {
	text, _ := os.ReadFile(name)
	return linesOf(string(text))
}
