package main

import (
	"os"
	"path/filepath"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A runner is one run of a case.
type runner struct {
	harness.T
	settings
	name        string
	interrupted <-chan struct{}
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
