//go:build launchers && plugins

package launchers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// inNetwork runs a shell command in a host's network.
func inNetwork(t *testing.T, cluster *lab.Cluster, host int, command string) string {
	argv := append(cluster.Enter(host), "sh", "-c", command)
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// dropping is a command that has a host lose and count the packets that match.
func dropping(match string) string {
	return "nft 'add table ip f; add chain ip f in { type filter hook input priority 0; }; add rule ip f in " + match + " counter drop'"
}

func stopDropping(t *testing.T, cluster *lab.Cluster, host int) {
	lab.Await(t, "a packet is lost", func() bool { return !strings.Contains(inNetwork(t, cluster, host, "nft list ruleset"), "packets 0 ") })
	inNetwork(t, cluster, host, "nft flush ruleset")
}

func TestProviderOutlivesItsRails(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m mpi) {
		cluster, stop := lab.NewCluster(t, 3, 3), filepath.Join(t.TempDir(), "stop")
		onSecond := func(command string) string { return inNetwork(t, cluster, 1, command) }
		carries := func(rail int) {
			before := cluster.Sent(rail, 0)
			lab.Await(t, fmt.Sprint("rail ", rail, " carries data"), func() bool { return cluster.Sent(rail, 0) > before+8<<20 })
		}
		silenceRail1 := func() { onSecond(dropping("iifname rail1 ip protocol tcp")) }
		restoreRail1 := func() { stopDropping(t, cluster, 1) }

		// The launcher has rail 0, so rail 1 is the first in each address. It dies before first contact.
		silenceRail1()
		job := m.start(t, everyHost(cluster, 1, "WEFT_RAILS=rail1,rail2"), 2, m.compile(t, "traffic"), stop)
		carries(2)
		restoreRail1()
		carries(1)
		onSecond("ip link set rail2 down")
		carries(1)
		onSecond("ip link set rail2 up")
		carries(2)
		silenceRail1()
		carries(2)
		restoreRail1()
		require.NoError(t, os.WriteFile(stop, nil, 0o600))
		assert.Equal(t, []string{"2 ranks agree"}, job.lines())
	})
}

// killRank returns once rank 1 is killed, with a function that waits for the ranks or their logs to say a text.
func killRank(t *testing.T, m mpi, where placement, program, call string) (await func(text string)) {
	log := filepath.Join(t.TempDir(), "log")
	said := func() string { return strings.Join(linesIn(log), "\n") }
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(said())
		}
	})
	await = func(text string) {
		lab.Await(t, "the ranks say "+text, func() bool { return strings.Contains(said(), text) })
	}
	// The shell hides the death from the launcher, which would end the job. No timeout can be what ends the call.
	shell := writeFile(t, filepath.Join(t.TempDir(), "rank"), "#!/bin/sh\n\"$@\" 2>>\"$WEFT_LOG_FILE\"\nsleep 600\n")
	where.env = append(where.env, "WEFT_PEER_TIMEOUT=1h", "WEFT_LOG_FILE="+log)
	m.start(t, where, 2, shell, program, call)
	await("rank 1 gets SIGKILL")
	assert.NotContains(t, said(), "ignoring a provider name")
	return await
}

const mpichFailure, weftsCause = "weft: Connection reset by peer", "peer lost: "

func TestProviderFailsCallsOnAKilledRank(t *testing.T) {
	cluster := lab.NewCluster(t, 2, 2)
	forEachMPI(t, func(t *testing.T, m mpi) {
		// Open MPI calls every failure an internal error, so there only Weft's log has the cause.
		failure := "the call ended with MPI_ERR_INTERN"
		if m.name == mpich.name {
			failure = mpichFailure
		}
		program := m.compile(t, "bereft")
		for medium, slots := range map[string]int{"shm": 2, "tcp": 1} {
			for _, call := range []string{"send", "receive"} {
				t.Run(call+" on "+medium, func(t *testing.T) {
					await := killRank(t, m, everyHost(cluster, slots), program, call)
					await(failure)
					await(weftsCause)
				})
			}
		}
	})
}

// The first call to a short address is from no rail, so its route cannot be dialled back.
func TestProviderNoticesARankKilledAfterItsFirstCall(t *testing.T) {
	const toWeft = "iifname rail0 tcp dport 7000-7100 "
	const calls = toWeft + "tcp flags == syn"
	cluster := lab.NewCluster(t, 1, 1)
	inNetwork(t, cluster, 0, dropping(calls+" limit rate over 1/hour burst 1 packets"))
	inNetwork(t, cluster, 0, dropping(toWeft+"tcp flags fin")) // so that a reset ends it, which alone is no sign of an exit
	inNetwork(t, cluster, 1, dropping(calls))
	await := killRank(t, mpich, everyHost(cluster, 1, "FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7100"), mpich.compile(t, "bereft"), "receive")
	stopDropping(t, cluster, 1)
	await(mpichFailure)
	await(weftsCause)
}
