//go:build launchers

package launchers

import (
	"fmt"
	"testing"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// These launchers only set variables, so the tests set the same ones.
func TestLaunchersThatOnlyNumberTheirProcesses(t *testing.T) {
	cluster := lab.NewCluster(t, 2, 2)
	for name, variables := range map[string]func(rank int) []string{
		"torchrun inside Slurm": func(rank int) []string {
			return []string{
				fmt.Sprint("RANK=", rank), "WORLD_SIZE=6", fmt.Sprint("LOCAL_RANK=", rank%3), "TORCHELASTIC_RUN_ID=none",
				"MASTER_ADDR=" + cluster.Address(0), "MASTER_PORT=29500", "TORCHELASTIC_USE_AGENT_STORE=True",
				fmt.Sprint("SLURM_PROCID=", rank/3), "SLURM_NTASKS=2", "PMI_FD=9", fmt.Sprint("PMI_RANK=", rank/3), "PMI_SIZE=2",
			}
		},
		"Kubernetes": func(rank int) []string {
			return []string{fmt.Sprint("JOB_COMPLETION_INDEX=", rank), "WEFT_SIZE=6", "WEFT_RENDEZVOUS=" + cluster.Address(0) + ":7000"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var runs []*run
			for rank := len(twoHosts) - 1; rank >= 0; rank-- { // rank 0 comes last
				runs = append(runs, start(t, cluster.Hosts[twoHosts[rank]].With("WEFT_KEY=k").With(variables(rank)...), self, "ring"))
			}
			var lines []string
			for _, r := range runs {
				lines = append(lines, r.lines()...)
			}
			assertRing(t, lines, twoHosts...)
		})
	}
}
