//go:build launchers

package launchers

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const slurmConf = `ClusterName=weft
SlurmctldHost=h0(198.18.0.1)
SlurmUser=root
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd.pid
TmpFS=DIR
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=h0 NodeAddr=198.18.0.1 CPUs=1
PartitionName=all Nodes=h0 Default=YES State=UP
`

const slurmDaemons = `cd "$0" && mkdir state spool && head -c 64 /dev/urandom >munge.key && chmod 600 munge.key || exit
munged -F -f --key-file="$0/munge.key" --socket="$0/munge.socket" --pid-file="$0/munge.pid" --seed-file="$0/munge.seed" &
until [ -S munge.socket ]; do sleep 0.02; done
slurmctld -D &
slurmd -D -N h0 &
wait`

// startSlurm returns a host that is a whole Slurm cluster.
func startSlurm(t *testing.T) lab.Host {
	dir := shortTempDir(t)
	writeFile(t, filepath.Join(dir, "cgroup.conf"), "CgroupPlugin=cgroup/v1\n")
	conf := writeFile(t, filepath.Join(dir, "slurm.conf"), strings.ReplaceAll(slurmConf, "DIR", dir))
	host := lab.NewCluster(t, 1).Hosts[0].With("SLURM_CONF=" + conf)
	start(t, host, "sh", "-c", slurmDaemons, dir)
	lab.Await(t, "Slurm's node is idle", func() bool {
		state, _ := host.Command("sinfo", "--noheader", "--format=%T").Output() // it fails until the daemons are up
		return string(state) == "idle\n"
	})
	return host
}

func TestSlurm(t *testing.T) {
	host := startSlurm(t)
	srun := func(mpi string) launch { return launchOn(host, "srun", "--overcommit", "--mpi="+mpi) }

	t.Run("pmi2", func(t *testing.T) { testLauncher(t, srun("pmi2"), oneHost...) })
	t.Run("pmix", func(t *testing.T) {
		assertRing(t, srun("pmix")(t, 6, self, "ring").lines(), oneHost...)
	})
	t.Run("no PMI is an error on every rank", func(t *testing.T) {
		r := srun("none")(t, 4, self, "ring")
		assert.NotZero(t, r.wait())
		assert.Equal(t, 4, strings.Count(r.stderr.String(), "start it with srun --mpi=pmi2"))
		assert.Empty(t, r.stdout.String())
	})
	t.Run("no PMI but a rendezvous", func(t *testing.T) {
		assertRing(t, srun("none")(t, 6, "env", "WEFT_KEY=k", "WEFT_RENDEZVOUS=127.0.0.1:7000", self, "ring").lines(), oneHost...)
	})
	t.Run("weft run inside a step", func(t *testing.T) {
		assertRing(t, srun("pmi2")(t, 1, weft, "run", "-n", "6", self, "ring").lines(), oneHost...)
	})
}
