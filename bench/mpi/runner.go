package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/sys/topology"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A runner has the programs and the two hosts that every row uses.
type runner struct {
	harness.T
	ctx context.Context // ends on an interrupt

	checkout, dir string
	cpus          [2]string
	network       *lab.Network
	peersBuilt    bool
	faults        int
}

func (t *runner) prepare() {
	local, err := topology.Local()
	t.check(err)
	usable := slices.Compact(slices.Sorted(slices.Values(slices.Concat(local.ByNode(len(local.Nodes))...))))
	if len(usable) < 2 {
		t.Fatalf("each rank needs a CPU, and only one is allowed")
	}
	t.cpus = [2]string{strconv.Itoa(usable[0]), strconv.Itoa(usable[1])}

	t.checkout = filepath.Dir(filepath.Dir(lab.Script(t, "lab")))
	t.dir, err = os.MkdirTemp("", "weft-")
	t.check(err)
	t.Cleanup(func() { t.check(os.RemoveAll(t.dir)) })
	t.network = lab.NewNetwork(t, "max", "1gbit", "1gbit")

	t.output(exec.Command("env", "PLUGINS="+t.dir, t.source("scripts/plugins")))
	t.compile("mpicc.openmpi", "measure")
	t.compile("cc", "start", "-lfabric")
	// This stands in for ssh to the second host.
	t.check(os.Symlink(t.source("scripts/lab"), t.path("lab")))
	t.check(os.WriteFile(t.path("shell"), []byte("#!/bin/sh\nshift\nexec \"${0%/*}/lab\" exec b sh -c \"$*\"\n"), 0o700))
}

func (t *runner) source(name string) string { return filepath.Join(t.checkout, name) }

func (t *runner) path(name string) string { return filepath.Join(t.dir, name) }

func (t *runner) compile(compiler, name string, libraries ...string) {
	arguments := []string{"-O2", "-Wall", "-Wextra", "-Werror", "-o", t.path(name), t.source("bench/mpi/testdata/" + name + ".c")}
	t.output(exec.Command(compiler, append(arguments, libraries...)...))
}

// apiProgram is built on first use, since it installs a newer libfabric.
func (t *runner) apiProgram() string {
	if !t.peersBuilt {
		t.output(exec.Command(t.source("bench/peers/peer"), "install"))
		t.peersBuilt = true
	}
	return t.source("bin/peers/fi_bench")
}

// start returns a function that waits for the command to succeed, and gives its output.
func (t *runner) start(cmd *exec.Cmd) (wait func() string) {
	t.check(t.ctx.Err())
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	t.check(cmd.Start())
	return func() string {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v: %v\n%s%s", cmd, err, &stdout, &stderr)
		}
		return stdout.String()
	}
}

func (t *runner) output(cmd *exec.Cmd) string { return t.start(cmd)() }

func (t *runner) figure(output string) float64 {
	figure, err := strconv.ParseFloat(strings.TrimSpace(output), 64)
	t.check(err)
	return figure
}

func (t *runner) check(err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
