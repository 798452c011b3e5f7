//go:build launchers

package launchers

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	patience    = 3 * time.Minute // only a hang reaches it
	joinTimeout = 2 * time.Second // where a rank is meant to be missing
)

// The programs that the tests start: this one, and the weft command.
var self, weft string

func runTests(m *testing.M) int {
	dir, err := os.MkdirTemp("", "weft-launchers-")
	if err == nil {
		defer os.RemoveAll(dir)
		self, err = os.Executable()
	}
	weft = filepath.Join(dir, "weft")
	if err == nil {
		build := exec.Command("go", "build", "-o", weft, "github.com/weft-fabric/weft/cmd/weft")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "build weft:", err)
		return 1
	}
	return m.Run()
}

// A run is a command that has started.
type run struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	done           chan struct{}
}

func start(t *testing.T, host lab.Host, argv ...string) *run {
	t.Helper()
	r := &run{t: t, cmd: host.Command(argv...), done: make(chan struct{})}
	r.cmd.Stdout, r.cmd.Stderr, r.cmd.WaitDelay = &r.stdout, &r.stderr, time.Second
	require.NoError(t, r.cmd.Start())
	go func() {
		defer close(r.done)
		_ = r.cmd.Wait() // the state tells more
	}()
	t.Cleanup(func() {
		r.kill()
		if t.Failed() {
			t.Logf("%q printed:\n%s%s", argv, &r.stdout, &r.stderr)
		}
	})
	return r
}

func (r *run) kill() {
	select {
	case <-r.done:
	default:
		_ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has just ended
		<-r.done
	}
}

func (r *run) wait() (status int) {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		r.t.Fatal("the command did not end")
	}
	return r.cmd.ProcessState.ExitCode()
}

// lines returns the output of a command that must succeed.
func (r *run) lines() []string {
	r.t.Helper()
	require.Zero(r.t, r.wait(), "exit status")
	return linesOf(r.stdout.String())
}

func linesOf(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return line == "" })
}

// assertRing checks the ring part's output, given the host of each rank.
func assertRing(t *testing.T, lines []string, hostOf ...int) {
	t.Helper()
	var want []string
	for rank, host := range hostOf {
		previous, by := (rank+len(hostOf)-1)%len(hostOf), "tcp"
		if hostOf[previous] == host {
			by = "shm"
		}
		want = append(want, fmt.Sprintf("rank %d of %d heard %d by %s", rank, len(hostOf), previous, by))
	}
	assert.ElementsMatch(t, want, lines)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(text), 0o700))
	return name
}

// shortTempDir has room for the Unix sockets that launchers put in it.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "weft-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}
