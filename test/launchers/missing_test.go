//go:build launchers

package launchers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A placing puts four ranks on the hosts of a cluster.
type placing struct {
	name, provider string
	rails, hostOf  []int
}

var placings = []placing{
	{"shm", "shm", []int{1}, []int{0, 0, 0, 0}},
	{"tcp", "tcp", []int{1, 1, 1, 1}, []int{0, 1, 2, 3}},
	{"two rails", "tcp", []int{2, 2}, []int{0, 1, 0, 1}},
}

// onEachPlacing gives a test the hosts of four ranks that have Slurm's variables.
func onEachPlacing(t *testing.T, test func(t *testing.T, hosts []lab.Host)) {
	for _, p := range placings {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			cluster := lab.NewCluster(t, p.rails...)
			var hosts []lab.Host
			for rank, host := range p.hostOf {
				hosts = append(hosts, cluster.Hosts[host].With("FI_PROVIDER="+p.provider, fmt.Sprint("SLURM_PROCID=", rank),
					"SLURM_NTASKS=4", "SLURM_STEP_NUM_TASKS=4", "SLURM_JOB_ID=7", "SLURM_STEP_ID=0"))
			}
			test(t, hosts)
		})
	}
}

const rendezvous = "198.18.0.1:7000"

func atRendezvous(host lab.Host, timeout time.Duration) lab.Host {
	return host.With("WEFT_KEY=k", "WEFT_RENDEZVOUS="+rendezvous, fmt.Sprint("WEFT_JOIN_TIMEOUT=", timeout))
}

// assertFailsInTime checks the end of a rank that plays "try".
func assertFailsInTime(t *testing.T, r *run, reason string) {
	t.Helper()
	assert.Equal(t, 1, r.wait())
	assert.Regexp(t, reason, r.stderr.String())
	took, err := time.ParseDuration(strings.TrimSpace(r.stdout.String()))
	require.NoError(t, err)
	assert.Less(t, took, joinTimeout+2*time.Second)
}

func TestSlurmsVariablesAloneNeverMakeJobsOfOne(t *testing.T) {
	onEachPlacing(t, func(t *testing.T, hosts []lab.Host) {
		for _, host := range hosts {
			assertFailsInTime(t, start(t, host.With(fmt.Sprint("WEFT_JOIN_TIMEOUT=", joinTimeout)), self, "try"), "srun --mpi=pmi2.*WEFT_RENDEZVOUS")
		}
	})
}

func TestARendezvousNamesTheMissingRank(t *testing.T) {
	for _, c := range []struct {
		name   string
		victim int
		part   string
	}{
		{"rank 3 never starts", 3, ""},
		{"rank 0 never starts", 0, ""},
		{"rank 3 is killed after the rendezvous", 3, "deserter"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			onEachPlacing(t, func(t *testing.T, hosts []lab.Host) {
				var others []*run
				for rank, host := range hosts {
					if rank != c.victim {
						others = append(others, start(t, atRendezvous(host, joinTimeout), self, "try"))
					}
				}
				if c.part != "" { // behind a shell, since pid 1 cannot kill itself
					victim := start(t, atRendezvous(hosts[c.victim], patience), "sh", "-c", `"$0" "$1"; exit`, self, c.part)
					assert.Equal(t, 128+int(syscall.SIGKILL), victim.wait())
				}
				for _, r := range others {
					assertFailsInTime(t, r, fmt.Sprintf("rank %d (did not arrive|was lost during start-up)", c.victim))
				}
			})
		})
	}
}

func TestARendezvousNamesARankThatWasKilledThere(t *testing.T) {
	onEachPlacing(t, func(t *testing.T, hosts []lab.Host) {
		first := start(t, atRendezvous(hosts[0], patience), self, "try")
		log := filepath.Join(t.TempDir(), "log")
		victim := start(t, atRendezvous(hosts[3], patience).With("WEFT_LOG_FILE="+log, "FI_LOG_LEVEL=info"), self, "try")
		lab.Await(t, "the victim is at the rendezvous", func() bool {
			text, _ := os.ReadFile(log) // it fails until the victim has started
			return strings.Contains(string(text), "path active")
		})
		victim.kill()

		const reason = "rank 3 (did not arrive|was lost during start-up)"
		for _, r := range []*run{start(t, atRendezvous(hosts[1], joinTimeout), self, "try"), start(t, atRendezvous(hosts[2], joinTimeout), self, "try")} {
			assertFailsInTime(t, r, reason)
		}
		assert.Equal(t, 1, first.wait())
		assert.Regexp(t, reason, first.stderr.String())
	})
}

// The strangers stay for longer than the ranks would wait.
func TestStrangersAtARendezvousHoldNobodyUp(t *testing.T) {
	const strangers = `port=/dev/tcp/${0/://}
until : <>$port; do sleep 0.02; done 2>/dev/null
exec 3<>$port 4<>$port 5<>$port && printf GET >&3 && printf %01024d 7 >&4 && : >"$1" && exec sleep 180`
	onEachPlacing(t, func(t *testing.T, hosts []lab.Host) {
		join := func(rank int) *run {
			return start(t, atRendezvous(hosts[rank], time.Minute).With("WEFT_PEER_TIMEOUT=1h"), self, "ring")
		}
		runs, called := []*run{join(0)}, filepath.Join(t.TempDir(), "called")
		start(t, hosts[1], "bash", "-c", strangers, rendezvous, called)
		lab.Await(t, "the strangers have called", func() bool { _, err := os.Stat(called); return err == nil })
		for rank, r := range append(runs, join(1), join(2), join(3)) {
			assert.Regexp(t, fmt.Sprintf("rank %d of 4 heard %d ", rank, (rank+3)%4), r.lines())
		}
	})
}

func TestWeftRunNamesARankThatEndsAtOnce(t *testing.T) {
	host := lab.NewCluster(t, 0).Hosts[0]
	for fate, script := range map[string]string{
		"exits":              "exit 0",
		"is killed part-way": "echo cmd=init pmi_version=1 pmi_subversion=1 >&3; read reply <&3; kill -9 $$",
	} {
		t.Run(fate, func(t *testing.T) {
			began := time.Now()
			r := start(t, host, weft, "run", "-n", "4", "--keep-going", "sh", "-c", `if [ $PMI_RANK = 3 ]; then `+script+`; fi; exec "$0" ring`, self)
			assert.NotZero(t, r.wait())
			assert.Equal(t, 3, strings.Count(r.stderr.String(), "rank 3 ended without joining"))
			assert.Less(t, time.Since(began), time.Minute, "well before the join timeout")
		})
	}
}
