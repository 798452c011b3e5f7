// Package jobtest runs a test binary as the ranks of a job.
//
//	func TestMain(m *testing.M) { jobtest.Main(m, main) }
//
//	lines := jobtest.Job{Ranks: 4}.Run(t, "-steps", "10")
package jobtest

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/launch/ranks"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	rankMark = "JOBTEST_RANK"
	patience = 2 * time.Minute // only a hang reaches it
)

// Main runs the tests or, in a rank, the program.
func Main(m *testing.M, program func()) {
	if os.Getenv(rankMark) == "" {
		os.Exit(m.Run())
	}
	program()
	os.Exit(0)
}

// A Job says how to start ranks.
type Job struct {
	Ranks     int
	Env       []string     // NAME=value settings; the user's own for Weft are left out
	Cluster   *lab.Cluster // ranks go on its hosts in turn; nil for loopback
	FirstHost int          // rank 0's
	KeepGoing bool         // a rank that fails does not end the others
}

// Running is a job that has started. It is killed when its test ends.
type Running struct {
	*ranks.Job
	t              *testing.T
	stdout, stderr bytes.Buffer
}

// Start starts the ranks, with these arguments.
func (j Job) Start(t *testing.T, args ...string) *Running {
	t.Helper()
	program, err := os.Executable()
	require.NoError(t, err)
	r := &Running{t: t}
	spec := ranks.Spec{Count: j.Ranks, Program: program, Args: args, KeepGoing: j.KeepGoing, Stdout: &r.stdout, Stderr: &r.stderr}
	host := lab.Loopback(t)
	if c := j.Cluster; c != nil {
		host, spec.Wrap = c.Hosts[0], func(rank int) []string { return c.Enter((j.FirstHost + rank) % len(c.Hosts)) }
	}
	spec.Env = host.With(rankMark + "=1").With(j.Env...).Command(program).Env
	r.Job, err = ranks.Start(spec)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.Kill()
		if t.Failed() {
			t.Logf("%d ranks of %q printed:\n%s%s", j.Ranks, args, &r.stdout, &r.stderr)
		}
	})
	return r
}

// Run runs the job to its end, and returns its [Running.Lines].
func (j Job) Run(t *testing.T, args ...string) []string {
	t.Helper()
	return j.Start(t, args...).Lines()
}

// Kill sends SIGKILL to every rank, and waits for them to end.
func (r *Running) Kill() {
	r.Signal(syscall.SIGKILL)
	<-r.Done()
}

// Outcome waits for the job, and returns its lines of output, sorted, and its first
// failure.
func (r *Running) Outcome() (lines []string, err error) {
	r.t.Helper()
	select {
	case <-r.Done():
	case <-time.After(patience):
		r.t.Fatal("the job did not end")
	}
	return slices.Sorted(strings.FieldsFuncSeq(r.stdout.String(), func(c rune) bool { return c == '\n' })), r.Wait()
}

// Lines is Outcome for a job that must succeed.
func (r *Running) Lines() []string {
	r.t.Helper()
	lines, err := r.Outcome()
	require.NoError(r.t, err)
	return lines
}
