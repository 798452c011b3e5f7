//go:build launchers && plugins

package launchers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// scripts/test-mpi installs these.
var mpichPrefix, openMPI5Prefix, intelPrefix = os.Getenv("TEST_MPICH"), os.Getenv("TEST_OPENMPI5"), os.Getenv("TEST_INTEL_MPI")

// An mpi builds programs, and launches them on a cluster's hosts by rail 0.
type mpi struct {
	name     string
	compiler []string
	launcher func(t *testing.T, hosts string) []string
	options  []string // of the launcher's, which choose the transport
}

var (
	mpich = mpi{
		"MPICH", compilerIn(mpichPrefix), hydraIn(mpichPrefix),
		strings.Fields("-genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_NOLOCAL 1"),
	}
	intelMPI = mpi{
		"Intel MPI", nil, hydraIn(intelPrefix),
		[]string{"-genv", "I_MPI_FABRICS", "ofi"},
	}
	openMPI4 = mpi{
		"Open MPI 4",
		[]string{"mpicc.openmpi"},
		openMPILauncher(mpirun, "--mca oob_tcp_if_include rail0 --mca plm_rsh_agent"), openMPIOnWeft,
	}
	openMPI5 = mpi{
		"Open MPI 5", compilerIn(openMPI5Prefix),
		openMPILauncher(filepath.Join(openMPI5Prefix, "bin", "mpirun"), "--prtemca prte_if_include rail0 --prtemca plm_ssh_agent"), openMPIOnWeft,
	}

	openMPIOnWeft = strings.Fields("--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft " +
		"--mca osc sm,rdma --mca btl self,ofi --mca btl_ofi_provider_include weft")
)

func compilerIn(prefix string) []string {
	lib := filepath.Join(prefix, "lib")
	return []string{"cc", "-I", filepath.Join(prefix, "include"), "-L", lib, "-Wl,-rpath," + lib, "-lmpi"}
}

func hydraIn(prefix string) func(*testing.T, string) []string {
	return func(t *testing.T, hosts string) []string {
		return []string{
			filepath.Join(prefix, "bin", "mpiexec.hydra"), "-iface", lab.Device(0), "-launcher", "ssh", "-launcher-exec", remoteShell(t), "-hosts", hosts,
		}
	}
}

// openMPILauncher is given the options of its version, of which the last takes the remote shell.
func openMPILauncher(program, options string) func(*testing.T, string) []string {
	return func(t *testing.T, hosts string) []string {
		return slices.Concat([]string{"env", "TMPDIR=" + shortTempDir(t), program, "--host", hosts},
			strings.Fields("--allow-run-as-root --oversubscribe --bind-to none --leave-session-attached --mca mpi_yield_when_idle 1 "+options),
			[]string{remoteShell(t)})
	}
}

func forEachMPI(t *testing.T, test func(*testing.T, mpi)) {
	forMPIs(t, []mpi{mpich, openMPI4, openMPI5}, test)
}

func forMPIs(t *testing.T, mpis []mpi, test func(*testing.T, mpi)) {
	for _, m := range mpis {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

func (m mpi) compile(t *testing.T, name string) string { return compile(t, name, m.compiler...) }

// A placement is some of a cluster's hosts, and the slots on each.
type placement struct {
	cluster *lab.Cluster
	hosts   []int
	slots   int
	env     []string // of the launcher, and so of every rank
}

func everyHost(cluster *lab.Cluster, slots int, env ...string) placement {
	p := placement{cluster: cluster, slots: slots, env: env}
	for host := range cluster.Hosts {
		p.hosts = append(p.hosts, host)
	}
	return p
}

func (m mpi) start(t *testing.T, p placement, ranks int, argv ...string) *run {
	var hosts []string
	for _, host := range p.hosts {
		hosts = append(hosts, fmt.Sprint(p.cluster.Address(host), ":", p.slots))
	}
	first := withProvider(p.cluster.Hosts[p.hosts[0]]).With("WEFT_KEY=a key for the lab").With(p.env...)
	return launchOn(first, slices.Concat(m.launcher(t, strings.Join(hosts, ",")), m.options)...)(t, ranks, argv...)
}
