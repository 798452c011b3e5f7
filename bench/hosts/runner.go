package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A runner is one run of a case. It implements lab.T.
type runner struct {
	settings
	name        string
	interrupted <-chan struct{}

	cleanups []func()
	failed   bool
}

// run gives the case and each cleanup a goroutine, which Fatalf may end.
func (t *runner) run(measure func(*runner)) {
	var running sync.WaitGroup
	running.Go(func() { measure(t) })
	running.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
}

func (t *runner) Helper()          {}
func (t *runner) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }
func (t *runner) Failed() bool     { return t.failed }

func (t *runner) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (t *runner) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.failed = true
}

func (t *runner) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *runner) check(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func (t *runner) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.interrupted:
		t.Fatalf("interrupted")
	}
}

func (t *runner) tempDir() string {
	dir, err := os.MkdirTemp("", "weft-hosts-")
	t.check(err)
	t.Cleanup(func() { t.check(os.RemoveAll(dir)) })
	return dir
}

// spawn starts this program or another, without the log that the lab turns on.
func (t *runner) spawn(host lab.Host, program string) *lab.Process {
	host = host.With("FI_LOG_LEVEL=")
	if program == thisProgram {
		return host.Spawn()
	}
	return host.SpawnProgram(program)
}

const thisProgram = ""

// open gives a process an endpoint. The label names its profile.
func (t *runner) open(p *lab.Process, label string) *lab.Process {
	p.Open()
	if t.profileDir != "" {
		p.Profile(filepath.Join(t.profileDir, t.name+"-"+label+".prof"))
	}
	return p
}
