package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
)

const mpichPackage = "mpich=5.0.2"

//go:embed mpi/loop.c
var loopInC string

// mpich is the C loop, built against an installation of MPICH.
type mpich struct{ launcher, program string }

// buildMPICH installs MPICH if need be, and puts the program in bin.
func buildMPICH(prefix string) mpich {
	launcher, lib := filepath.Join(prefix, "bin", "mpiexec.hydra"), filepath.Join(prefix, "lib")
	if _, err := os.Stat(launcher); err != nil {
		harness.Output(exec.Command("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", mpichPackage))
	}
	program := harness.Must(filepath.Abs("bin/mpi-loop"))
	harness.Check(os.MkdirAll(filepath.Dir(program), 0o777))
	gcc := exec.Command("gcc", "-O2", "-Wall", "-Wextra", "-o", program, "-x", "c", "-",
		"-I", filepath.Join(prefix, "include"), "-L", lib, "-Wl,-rpath,"+lib, "-lmpi")
	gcc.Stdin = strings.NewReader(loopInC)
	harness.Output(gcc)
	return mpich{launcher, program}
}

func (m mpich) measure(r *row, least time.Duration) float64 {
	args := []string{"-launcher", "fork", "-hosts", "localhost", "-iface", "lo", "-n", strconv.Itoa(r.ranks)}
	if cpus := r.cpus(); cpus != nil {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(cpus), "[]"), " ", ",")
		args = append(args, "-bind-to", "user:"+list)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, m.launcher, append(append(args, m.program), r.arguments(least)...)...)
	cmd.Env = append(os.Environ(), "UCX_NET_DEVICES=lo", "FI_TCP_IFACE=lo")
	return harness.Figure(harness.Output(cmd))
}
