//go:build launchers

package launchers

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Debian's names, which do not depend on which MPI is the default. The variables
// name other builds to test.
var (
	mpiexec = cmp.Or(os.Getenv("TEST_MPIEXEC"), "mpiexec.hydra")
	mpirun  = cmp.Or(os.Getenv("TEST_MPIRUN"), "mpirun.openmpi")
)

// A launch starts n ranks of a command.
type launch func(t *testing.T, n int, argv ...string) *run

func launchOn(host lab.Host, command ...string) launch {
	return func(t *testing.T, n int, argv ...string) *run {
		return start(t, host, slices.Concat(command, []string{"-n", strconv.Itoa(n)}, argv)...)
	}
}

// testLauncher checks a launcher that has a server, given where it puts six ranks.
func testLauncher(t *testing.T, launch launch, hostOf ...int) {
	t.Run("ring", func(t *testing.T) {
		assertRing(t, launch(t, len(hostOf), self, "ring").lines(), hostOf...)
	})
	t.Run("names and long values", func(t *testing.T) {
		want := "store: true, name: true, gone: true, taken: true"
		assert.Equal(t, []string{want, want}, launch(t, 2, self, "names").lines())
	})
	t.Run("a missing rank is named", func(t *testing.T) {
		r := launch(t, 4, self, "absentee")
		r.wait() // some launchers call this a failure
		lines := linesOf(r.stdout.String())
		require.GreaterOrEqual(t, len(lines), 3)
		for _, line := range lines[:3] {
			assert.Regexp(t, `^in time: true, deadline: true, .*WEFT_JOIN_TIMEOUT.*: rank 2 did not arrive$`, line)
		}
	})
}

var oneHost, twoHosts = []int{0, 0, 0, 0, 0, 0}, []int{0, 0, 0, 1, 1, 1}

// remoteShell stands in for ssh between a cluster's hosts.
func remoteShell(t *testing.T) string {
	return writeFile(t, filepath.Join(t.TempDir(), "ssh"), fmt.Sprintf(`#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=h$((${1##*.} - 1))
shift
exec %q exec $host sh -c "$*"
`, lab.Script(t, "lab")))
}

func TestMPICH(t *testing.T) {
	cluster := lab.NewCluster(t, 1, 1)
	here := []string{mpiexec, "-iface", lab.Device(0)}
	spread := append(slices.Clip(here), "-launcher", "ssh", "-launcher-exec", remoteShell(t),
		"-hosts", cluster.Address(0)+":3,"+cluster.Address(1)+":3")
	host := cluster.Hosts[0].With("LAB_HOSTNAME=" + cluster.Address(0))

	t.Run("PMI_FD", func(t *testing.T) { testLauncher(t, launchOn(host, here...), oneHost...) })
	t.Run("PMI_PORT", func(t *testing.T) { testLauncher(t, launchOn(host, append(here, "-pmi-port")...), oneHost...) })
	t.Run("two hosts", func(t *testing.T) { testLauncher(t, launchOn(host, spread...), twoHosts...) })
}

func TestOpenMPI(t *testing.T) {
	cluster := lab.NewCluster(t, 1, 1)
	here := []string{mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}
	spread := append(slices.Clip(here), "--leave-session-attached", "--mca", "plm_rsh_agent", remoteShell(t),
		"--host", cluster.Address(0)+":3,"+cluster.Address(1)+":3")
	host := cluster.Hosts[0].With("TMPDIR=" + shortTempDir(t))

	t.Run("one host", func(t *testing.T) { testLauncher(t, launchOn(host, here...), oneHost...) })
	t.Run("two hosts", func(t *testing.T) { testLauncher(t, launchOn(host, spread...), twoHosts...) })

	t.Run("without libpmix", func(t *testing.T) {
		r := launchOn(host, here...)(t, 2, "env", "WEFT_PMIX_LIBRARY=/no/libpmix.so", self, "ring")
		assert.NotZero(t, r.wait())
		assert.Regexp(t, `cannot load libpmix .*WEFT_PMIX_LIBRARY.*WEFT_RENDEZVOUS`, r.stderr.String())
		assert.NotContains(t, r.stdout.String(), "heard")
	})
	t.Run("by a rendezvous instead", func(t *testing.T) {
		assertRing(t, launchOn(host, spread...)(t, 6, "env", "WEFT_PMIX_LIBRARY=/no/libpmix.so",
			"WEFT_KEY=k", "WEFT_RENDEZVOUS="+cluster.Address(0)+":7000", self, "ring").lines(), twoHosts...)
	})
	t.Run("without its server", func(t *testing.T) {
		r := start(t, host.With("PMIX_NAMESPACE=gone", "PMIX_RANK=1"), self, "ring")
		assert.NotZero(t, r.wait())
		assert.Contains(t, r.stderr.String(), "the launcher is out of reach")
	})
}

func TestPMIxABI(t *testing.T) {
	out, err := exec.Command("sh", "-c", "cc -fsyntax-only $(pkg-config --cflags pmix) ../../internal/launch/pmix/testdata/abi.c").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestWeftRun(t *testing.T) {
	launch := launchOn(lab.NewCluster(t, 0).Hosts[0], weft, "run")
	testLauncher(t, launch, oneHost...)

	t.Run("serves MPICH's own programs", func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "sum")
		out, err := exec.Command("mpicc.mpich", "-o", program, "testdata/sum.c").CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, []string{"3 ranks sum to 3"}, launch(t, 3, program).lines())

		aborted := launch(t, 3, program, "abort")
		assert.Equal(t, 7, aborted.wait())
		assert.Contains(t, aborted.stderr.String(), "weft run: rank 1 ")
	})
}
