//go:build soak

package soak

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// scripts/soak sets these.
var mpichPrefix, plugins = os.Getenv("TEST_MPICH"), os.Getenv("TEST_PLUGINS")

// An mpiJob is the provider tests' traffic.c under MPICH, with a rank on each host.
type mpiJob struct {
	t         *testing.T
	cmd       *exec.Cmd
	stop, log string        // files: the job ends once stop exists, and log is Weft's
	done      chan struct{} // closed when the launcher has exited

	mu         sync.Mutex // guards the rest
	rounds     uint64
	lastRound  time.Time
	longestGap time.Duration
	output     string // all but the reports of rounds
}

func compileTraffic(t *testing.T) string {
	require.True(t, mpichPrefix != "" && plugins != "", "TEST_MPICH or TEST_PLUGINS is not set: use make soak")
	program, lib := filepath.Join(t.TempDir(), "traffic"), filepath.Join(mpichPrefix, "lib")
	out, err := exec.Command("cc", "-O2", "-Wall", "-Werror", "-pthread", "-o", program,
		"../launchers/testdata/provider/traffic.c", "testdata/pace.c",
		"-I", filepath.Join(mpichPrefix, "include"), "-L", lib, "-Wl,-rpath,"+lib, "-lmpi").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// startMPI keeps the launcher on host 0's loopback, since its connections would not survive
// a fault. Each rank enters its own host's network, and reaches the launcher by a descriptor.
func startMPI(t *testing.T, cluster *lab.Cluster) *mpiJob {
	program, dir := compileTraffic(t), t.TempDir()
	j := &mpiJob{t: t, stop: filepath.Join(dir, "stop"), log: filepath.Join(dir, "log"), done: make(chan struct{}), lastRound: time.Now()}
	argv := []string{filepath.Join(mpichPrefix, "bin", "mpiexec.hydra"), "-launcher", "fork", "-iface", "lo", "-hosts", "127.0.0.1"}
	for host := range cluster.Hosts {
		if host > 0 {
			argv = append(argv, ":")
		}
		argv = append(append(append(argv, "-n", "1"), cluster.Enter(host)...), program, j.stop)
	}
	j.cmd = lab.Loopback(t).Under(cluster.Enter(0)...).With(
		"MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1", "FI_PROVIDER=weft", "FI_PROVIDER_PATH="+plugins, "FI_TCP_IFACE=",
		"WEFT_KEY=a key for the lab", "WEFT_ENCRYPT=require", "WEFT_LOG_FILE="+j.log, fmt.Sprint("WEFT_PEER_TIMEOUT=", peerTimeout),
	).Command(argv...)
	output, err := j.cmd.StdoutPipe()
	require.NoError(t, err)
	j.cmd.Stderr = j.cmd.Stdout
	require.NoError(t, j.cmd.Start())
	go func() {
		defer close(j.done)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			j.record(lines.Text())
		}
		_ = j.cmd.Wait() // the state tells more
	}()
	t.Cleanup(j.cleanUp)
	return j
}

func (j *mpiJob) record(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if line != "round" {
		j.output += line + "\n"
		return
	}
	j.rounds++
	j.longestGap, j.lastRound = max(j.longestGap, time.Since(j.lastRound)), time.Now()
}

func (j *mpiJob) exited() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// check fails if the job has ended, or has ever gone too long without a round.
func (j *mpiJob) check() {
	if j.exited() {
		j.t.Fatalf("the MPI job ended early: %v", j.cmd.ProcessState)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	require.Less(j.t, max(j.longestGap, time.Since(j.lastRound)), hangAfter, "the MPI job has hung")
}

// finish has the job end, and fails unless it does so cleanly.
func (j *mpiJob) finish() {
	j.check()
	require.NoError(j.t, os.WriteFile(j.stop, nil, 0o600))
	select {
	case <-j.done:
	case <-time.After(hangAfter):
		j.t.Fatal("the MPI job does not end")
	}
	require.True(j.t, j.cmd.ProcessState.Success(), "the MPI job ended with %v", j.cmd.ProcessState)
	require.Contains(j.t, j.output, fmt.Sprintln(*hostCount, "ranks agree"))
	cpu := j.cmd.ProcessState.UserTime() + j.cmd.ProcessState.SystemTime()
	fmt.Printf("the MPI job ended cleanly: at most %v between rounds, %v of processor time\n",
		j.longestGap.Round(time.Millisecond), cpu.Round(time.Second))
}

var pathFailure = regexp.MustCompile(`path (suspect|down)`)

// counts returns the rounds completed, and the path failures that the ranks have logged.
// The second proves that the job runs on Weft and on the faulty rails.
func (j *mpiJob) counts() (rounds, pathFailures uint64) {
	failures := pathFailure.FindAllStringIndex(j.readLog(), -1)
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.rounds, uint64(len(failures))
}

func (j *mpiJob) readLog() string {
	text, _ := os.ReadFile(j.log) // it is missing until a rank opens its endpoint
	return string(text)
}

// cleanUp kills only the launcher. Removing the hosts kills any rank that is left.
func (j *mpiJob) cleanUp() {
	if !j.exited() {
		_ = syscall.Kill(-j.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just ended
	}
	if j.t.Failed() {
		log := strings.Split(j.readLog(), "\n")
		j.mu.Lock()
		defer j.mu.Unlock()
		j.t.Logf("the MPI job printed:\n%s\nits log ends:\n%s", j.output, strings.Join(log[max(0, len(log)-100):], "\n"))
	}
}
