package nccl

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A Rank is a running driver. Only the goroutine of its T may use it.
type Rank struct {
	t     lab.T
	cmd   *exec.Cmd
	input io.WriteCloser
	ended chan struct{}

	mu     sync.Mutex
	lines  []string
	unread int // the first line that Expect has not passed
}

func start(t lab.T, cmd *exec.Cmd) *Rank {
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	r := &Rank{t: t, cmd: cmd, input: input, ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			r.mu.Lock()
			r.lines = append(r.lines, lines.Text())
			r.mu.Unlock()
		}
		_ = cmd.Wait() // its state tells more
	}()
	t.Cleanup(func() {
		r.Signal(syscall.SIGKILL)
		<-r.ended
		if t.Failed() {
			lines := slices.DeleteFunc(r.lines, func(line string) bool { return strings.HasPrefix(line, "report ") })
			t.Logf("%q printed:\n%s", cmd.Args, strings.Join(lines[max(len(lines)-40, 0):], "\n"))
		}
	})
	return r
}

func (r *Rank) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// Signal signals the rank, unless it has ended.
func (r *Rank) Signal(signal syscall.Signal) {
	if !r.hasEnded() {
		_ = syscall.Kill(-r.cmd.Process.Pid, signal) // it fails only if the rank has just ended
	}
}

// Tell gives a stream one of the commands in testdata/stream.c.
func (r *Rank) Tell(command string) {
	r.t.Helper()
	_, err := fmt.Fprintln(r.input, command)
	must(r.t, err)
}

// Expect waits for the next line that starts with a word, and returns the rest of it.
func (r *Rank) Expect(word string) (rest string) {
	r.t.Helper()
	lab.Await(r.t, fmt.Sprintf("the driver prints %q", word), func() bool {
		ended := r.hasEnded()
		r.mu.Lock()
		defer r.mu.Unlock()
		for r.unread < len(r.lines) {
			var first string
			first, rest, _ = strings.Cut(r.lines[r.unread], " ")
			r.unread++
			if first == word {
				return true
			}
		}
		if ended {
			r.t.Fatalf("the driver ended, with %v, before it printed %q", r.cmd.ProcessState, word)
		}
		return false
	})
	return rest
}

// Logged returns what has gone to NCCL's logger at a level, WARN or INFO.
func (r *Rank) Logged(level string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(slices.DeleteFunc(slices.Clone(r.lines), func(line string) bool { return !strings.HasPrefix(line, level) }), "\n")
}

// Wait ends the rank's input, and fails unless all of its checks held.
func (r *Rank) Wait() {
	r.t.Helper()
	r.input.Close()
	r.Expect("ok")
	lab.Await(r.t, "the driver ends", r.hasEnded)
	if !r.cmd.ProcessState.Success() {
		r.t.Fatalf("the driver ended with %v", r.cmd.ProcessState)
	}
}

// A Report is how far a stream's receiver has got.
type Report struct {
	Bytes int64
	At    time.Duration
	Stall time.Duration // the longest wait on any channel to have ended since the last report
}

// Report asks for one.
func (r *Rank) Report() (got Report) {
	r.t.Helper()
	r.Tell("report")
	_, err := fmt.Sscan(r.Expect("report"), &got.Bytes, &got.At, &got.Stall)
	must(r.t, err)
	return got
}

// Advance waits until this many more bytes have been received, and returns the longest stall since the last report.
func (r *Rank) Advance(bytes int64) time.Duration {
	r.t.Helper()
	first := r.Report()
	stall := first.Stall
	lab.Await(r.t, "the stream advances", func() bool {
		got := r.Report()
		stall = max(stall, got.Stall)
		return got.Bytes >= first.Bytes+bytes
	})
	return stall
}

// Finish ends a stream in good order, and fails unless every message arrived.
func Finish(ranks ...*Rank) {
	for _, r := range ranks {
		r.Tell("finish")
	}
	for _, r := range ranks {
		if result := r.Expect("result"); result != "0" {
			r.t.Fatalf("the stream ended with NCCL's error %s", result)
		}
	}
	for _, r := range ranks {
		r.Wait()
	}
}
