//go:build launchers && plugins

package launchers

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// stockOpenMPI has nothing to do with libfabric. Debian's applications are built for it.
func stockOpenMPI() mpi {
	m := openMPI4
	m.options = strings.Fields("--mca pml ob1 --mca btl self,vader,tcp --mca btl_tcp_if_include rail0")
	return m
}

func TestProviderRunsLAMMPS(t *testing.T) {
	where := everyHost(lab.NewCluster(t, 2, 2), 2)
	thermodynamics := func(m mpi) []string {
		output := m.start(t, where, 4, "lmp", "-in", "testdata/provider/melt.lammps", "-log", "none").lines()
		return regexp.MustCompile(`(?m)^ +\d+( +-?\d\.\d{12}e[-+]\d+){4} *$`).FindAllString(strings.Join(output, "\n"), -1)
	}
	want := thermodynamics(stockOpenMPI())
	require.Len(t, want, 5)
	assert.Equal(t, want, thermodynamics(openMPI4))
}

func TestProviderRunsHPCC(t *testing.T) {
	example, err := os.ReadFile("/usr/share/doc/hpcc/examples/_hpccinf.txt")
	require.NoError(t, err)
	input := regexp.MustCompile(`(?m)^\d+( +Ns)`).ReplaceAllString(string(example), "300$1")
	input = regexp.MustCompile(`(?m)^\d+( +Ps)`).ReplaceAllString(input, "1$1")

	// The other results are timings, or come from seeds that it takes from the clock.
	repeatable := regexp.MustCompile(`(?m)^(Success|CommWorldProcs|HPL_(N|[RAXB]norm[1I])|PTRANS_residual|MPIRandomAccess(_LCG)?_(N|Errors)|MPIFFT_N)=.*$`)
	where := everyHost(lab.NewCluster(t, 2, 2), 1)
	results := func(m mpi) []string {
		dir := filepath.Dir(writeFile(t, filepath.Join(t.TempDir(), "hpccinf.txt"), input))
		m.start(t, where, 2, "--wdir", dir, "hpcc").lines()
		output := strings.Join(linesIn(filepath.Join(dir, "hpccoutf.txt")), "\n")
		assert.NotContains(t, output, "FAILED")
		return repeatable.FindAllString(output, -1)
	}
	want := results(stockOpenMPI())
	require.Subset(t, want, []string{"Success=1", "HPL_N=300", "MPIRandomAccess_Errors=0"})
	assert.Equal(t, want, results(openMPI4))
}

// Intel's builds of its benchmarks check no data, so their result is the rows that they complete.
func TestProviderRunsIntelsBenchmarks(t *testing.T) {
	cluster := lab.NewCluster(t, 2, 2)
	sizes := writeFile(t, filepath.Join(t.TempDir(), "sizes"), "8\n262144\n")
	row := regexp.MustCompile(`(?m)^# Benchmarking \S+|^ +\d+ `)
	for _, benchmark := range []string{"IMB-MPI1", "IMB-RMA"} {
		t.Run(benchmark, func(t *testing.T) {
			rows := func(provider, folder string) []string {
				where := everyHost(cluster, 1, "I_MPI_ROOT="+intelPrefix, "I_MPI_DEBUG=1", "I_MPI_PIN=off", "FI_TCP_IFACE=rail0",
					"FI_PROVIDER="+provider, "FI_PROVIDER_PATH="+folder)
				job := intelMPI.start(t, where, 2, filepath.Join(intelPrefix, "bin", benchmark), "-iter", "1", "-iter_policy", "off", "-msglen", sizes)
				output := strings.Join(job.lines(), "\n")
				require.Contains(t, output, "libfabric provider: "+provider)
				require.Contains(t, output, "All processes entering MPI_Finalize")
				return row.FindAllString(output, -1)
			}
			want := rows("tcp", filepath.Join(intelPrefix, "lib"))
			require.Greater(t, len(want), 30)
			assert.Equal(t, want, rows("weft", plugins))
		})
	}
}
