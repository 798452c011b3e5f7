package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Process is a child that plays roles. Only the goroutine of its T may use it.
type Process struct {
	// Token is the address of the endpoint that it opened last.
	Token string

	t      T
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	log    *os.File      // a file and not a pipe, so that a reply never overtakes a line
	exited chan struct{} // closed once it has been reaped

	mu     sync.Mutex // guards calls
	calls  map[int]chan reply
	lastID int
}

var processCount atomic.Int64

// Spawn starts a process that has no endpoint yet.
func (h Host) Spawn() *Process {
	h.t.Helper()
	program, err := os.Executable()
	must(h.t, err)
	return h.SpawnProgram(program)
}

// SpawnProgram is Spawn for another program that calls [Serve]. Roles are found by name.
func (h Host) SpawnProgram(program string) *Process {
	t := h.t
	t.Helper()
	log, err := os.CreateTemp("", "weft-lab-log-")
	must(t, err)
	must(t, os.Remove(log.Name()))

	cmd := h.Command(program)
	cmd.Env, cmd.Stderr = h.environment(childMark+"=1", "FI_LOG_LEVEL=debug"), log
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	p := &Process{
		t: t, name: fmt.Sprintf("%s/%d", h.name, processCount.Add(1)),
		cmd: cmd, stdin: stdin, log: log,
		exited: make(chan struct{}), calls: map[int]chan reply{},
	}
	go p.route(stdout)
	t.Cleanup(p.cleanUp)
	return p
}

// route passes each reply to its call, and reaps the process after the last.
func (p *Process) route(stdout io.Reader) {
	defer close(p.exited)
	decoder := json.NewDecoder(stdout)
	for {
		var r reply
		if decoder.Decode(&r) != nil {
			_ = p.cmd.Wait() // it is usually killed; a crash shows in its log
			return
		}
		p.mu.Lock()
		replies := p.calls[r.ID]
		if !r.Step {
			delete(p.calls, r.ID)
		}
		p.mu.Unlock()
		replies <- r
	}
}

// String names the process in failures.
func (p *Process) String() string { return p.name }

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	p.t.Helper()
	p.signal(unix.SIGKILL)
	p.awaitExit()
}

// Exit makes the process exit without closing its endpoint, and waits for that.
func (p *Process) Exit() {
	p.t.Helper()
	must(p.t, p.stdin.Close())
	p.awaitExit()
}

func (p *Process) signal(signal unix.Signal) {
	select {
	case <-p.exited: // its id may be another's by now
	default:
		_ = unix.Kill(-p.cmd.Process.Pid, signal) // fails only if it has just ended
	}
}

func (p *Process) awaitExit() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit", p)
	}
}

// Logged returns the lines of the process's standard error that hold every word.
// The log is at debug level unless the host sets FI_LOG_LEVEL.
func (p *Process) Logged(words ...string) []string {
	p.t.Helper()
	text, err := io.ReadAll(io.NewSectionReader(p.log, 0, math.MaxInt64))
	must(p.t, err)
	var lines []string
	for line := range strings.Lines(string(text)) {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// cleanUp ends the process, and shows the end of its log after a failure or all
// that follows a crash.
func (p *Process) cleanUp() {
	const shown = 30
	p.Kill()
	lines := p.Logged()
	if crash := slices.IndexFunc(lines, startsCrash); crash >= 0 {
		p.t.Errorf("%s crashed:\n%s", p, strings.Join(lines[crash:min(len(lines), crash+3*shown)], ""))
	} else if p.t.Failed() {
		p.t.Logf("%s logged:\n%s", p, strings.Join(lines[max(0, len(lines)-shown):], ""))
	}
	must(p.t, p.log.Close())
}

func startsCrash(line string) bool {
	return slices.ContainsFunc(
		[]string{"panic: ", "fatal error: ", "unexpected fault", "SIG", "WARNING: DATA RACE"},
		func(prefix string) bool { return strings.HasPrefix(line, prefix) })
}
