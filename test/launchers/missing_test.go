//go:build launchers

package launchers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/lab"
)

func TestARendezvousNamesTheMissingRank(t *testing.T) {
	for _, c := range []struct {
		name   string
		victim int
		starts bool
	}{{"rank 3 never starts", 3, false}, {"rank 0 never starts", 0, false}, {"rank 3 is killed", 3, true}} {
		t.Run(c.name, func(t *testing.T) {
			cluster := lab.NewCluster(t, 1, 1, 1, 1)
			join := func(rank int, settings ...string) *run {
				return start(t, cluster.Hosts[rank].With(
					fmt.Sprint("SLURM_PROCID=", rank), "SLURM_NTASKS=4", "WEFT_KEY=k", "WEFT_RENDEZVOUS="+cluster.Address(0)+":7000",
					fmt.Sprint("WEFT_JOIN_TIMEOUT=", joinTimeout)).With(settings...), self, "ring")
			}
			runs := map[int]*run{}
			if c.starts {
				runs[0] = join(0, "WEFT_JOIN_TIMEOUT=1m")
				victim := join(c.victim)
				lab.Await(t, "the victim is at the rendezvous", func() bool {
					sockets, err := cluster.Hosts[0].Command("ss", "-Htn", "state", "established").Output()
					require.NoError(t, err)
					return strings.Contains(string(sockets), cluster.Address(c.victim))
				})
				victim.kill()
			}
			began := time.Now()
			for rank := range 4 {
				if rank != c.victim && runs[rank] == nil {
					runs[rank] = join(rank)
				}
			}
			for _, r := range runs {
				assert.Equal(t, 1, r.wait())
				assert.Regexp(t, fmt.Sprintf("rank %d (did not arrive|was lost during start-up)", c.victim), r.stderr.String())
			}
			assert.Less(t, time.Since(began), joinTimeout+2*time.Second)
		})
	}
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
