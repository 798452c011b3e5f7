//go:build launchers && plugins

package launchers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// These run C programs on Weft's libfabric provider. scripts/test-mpi sets the two variables.
var plugins, mpichPrefix = os.Getenv("TEST_PLUGINS"), os.Getenv("TEST_MPICH")

func compile(t *testing.T, name string, compiler ...string) string {
	program := filepath.Join(t.TempDir(), name)
	arguments := slices.Concat([]string{"-O2", "-Wall", "-Werror", "-pthread", "-o", program, "testdata/provider/" + name + ".c"}, compiler[1:])
	out, err := exec.Command(compiler[0], arguments...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func withProvider(h lab.Host) lab.Host {
	return h.With("FI_PROVIDER=weft", "FI_PROVIDER_PATH="+plugins, "FI_LOG_LEVEL=")
}

func TestProviderByLibfabricsAPI(t *testing.T) {
	host := withProvider(lab.NewCluster(t, 1).Hosts[0])
	for _, name := range []string{"calls", "access", "guest", "killed"} {
		program := compile(t, name, "cc", "-lfabric")
		for _, medium := range []string{"shm", "tcp"} {
			// The program is not pid 1, which would ignore its own signals.
			assert.Equal(t, []string{"ok"}, start(t, host.With("WEFT_PROVIDER="+medium), "timeout", "100", program).lines(), "%s on %s", name, medium)
		}
		if name == "guest" {
			assert.Equal(t, []string{"ok"}, start(t, host, "env", "-u", "FI_PROVIDER", program).lines())
			cramped := start(t, host, "prlimit", "--as=600000000", program)
			assert.Equal(t, 1, cramped.wait())
			assert.Contains(t, cramped.stderr.String(), "raise ulimit -v")
		}
	}
}

// An mpi builds a program and launches it on a cluster's hosts, with so many slots on each.
type mpi struct {
	compiler []string
	launcher func(t *testing.T, hosts string) []string
}

func forEachMPI(t *testing.T, test func(*testing.T, mpi)) {
	lib := filepath.Join(mpichPrefix, "lib")
	t.Run("MPICH", func(t *testing.T) {
		test(t, mpi{[]string{"cc", "-I", filepath.Join(mpichPrefix, "include"), "-L", lib, "-Wl,-rpath," + lib, "-lmpi"}, func(t *testing.T, hosts string) []string {
			return []string{
				"env", "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1", filepath.Join(mpichPrefix, "bin", "mpiexec.hydra"),
				"-iface", lab.Device(0), "-launcher", "ssh", "-launcher-exec", remoteShell(t), "-hosts", hosts,
			}
		}})
	})
	t.Run("Open MPI", func(t *testing.T) {
		test(t, mpi{[]string{"mpicc.openmpi"}, func(t *testing.T, hosts string) []string {
			return append(strings.Fields("env TMPDIR="+shortTempDir(t)+" "+mpirun+" --allow-run-as-root --oversubscribe --bind-to none --leave-session-attached "+
				"--mca mpi_yield_when_idle 1 --mca oob_tcp_if_include rail0 --mca btl self --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft"),
				"--mca", "plm_rsh_agent", remoteShell(t), "--host", hosts)
		}})
	})
}

// start runs ranks on every host of the cluster. Those share a host name.
func (m mpi) start(t *testing.T, cluster *lab.Cluster, slots, ranks int, name string, arguments ...string) *run {
	var hosts []string
	for i := range cluster.Hosts {
		hosts = append(hosts, fmt.Sprint(cluster.Address(i), ":", slots))
	}
	first := withProvider(cluster.Hosts[0]).With("LAB_HOSTNAME=node", "WEFT_KEY=a key for the lab")
	return launchOn(first, m.launcher(t, strings.Join(hosts, ","))...)(t, ranks, append([]string{compile(t, name, m.compiler...)}, arguments...)...)
}

func TestProviderRunsMPIPrograms(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m mpi) {
		one, two := lab.NewCluster(t, 1), lab.NewCluster(t, 2, 2)
		assert.Equal(t, []string{"3 ranks agree"}, m.start(t, one, 3, 3, "traffic").lines())
		assert.Equal(t, []string{"128 ranks agree"}, m.start(t, one, 128, 128, "early").lines())
		assert.Equal(t, []string{"4 ranks agree"}, m.start(t, two, 2, 4, "traffic").lines())
		assert.Equal(t, []string{"6 ranks agree"}, m.start(t, two, 3, 4, "spawn").lines())
	})
}

func TestProviderOutlivesItsRails(t *testing.T) {
	forEachMPI(t, func(t *testing.T, m mpi) {
		cluster, stop := lab.NewCluster(t, 3, 3), filepath.Join(t.TempDir(), "stop")
		onSecond := func(command string) {
			argv := append(cluster.Enter(1), "sh", "-c", command)
			out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
		carries := func(rail int) {
			before := cluster.Sent(rail, 0)
			lab.Await(t, fmt.Sprint("rail ", rail, " carries data"), func() bool { return cluster.Sent(rail, 0) > before+8<<20 })
		}
		const drop = "nft 'add table ip f; add chain ip f in { type filter hook input priority 0; }; add rule ip f in iifname %s drop'"
		cluster.Hosts[0] = cluster.Hosts[0].With("WEFT_RAILS=rail1,rail2", "OMPI_MCA_mca_base_env_list=WEFT_RAILS") // the launcher has rail 0

		onSecond(fmt.Sprintf(drop, "rail1")) // the first in each address, before first contact
		job := m.start(t, cluster, 1, 2, "traffic", stop)
		carries(2)
		onSecond("nft flush ruleset")
		carries(1)
		onSecond("ip link set rail2 down")
		carries(1)
		onSecond("ip link set rail2 up")
		carries(2)
		onSecond(fmt.Sprintf(drop, "rail1"))
		carries(2)
		require.NoError(t, os.WriteFile(stop, nil, 0o600))
		assert.Equal(t, []string{"2 ranks agree"}, job.lines())
	})
}
