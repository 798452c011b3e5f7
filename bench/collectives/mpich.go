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
)

const mpichPackage = "mpich=5.0.2"

//go:embed mpi/loop.c
var loopInC string

// mpich is the C loop, built against an installation of MPICH.
type mpich struct{ launcher, program string }

func buildMPICH(prefix string) (*mpich, error) {
	launcher, lib := filepath.Join(prefix, "bin", "mpiexec.hydra"), filepath.Join(prefix, "lib")
	if _, err := os.Stat(launcher); err != nil {
		if err := runToStderr(exec.Command("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", mpichPackage)); err != nil {
			return nil, fmt.Errorf("%s has no MPICH, and installing it failed: %w", prefix, err)
		}
	}
	dir, err := os.MkdirTemp("", "weft-collectives-")
	if err != nil {
		return nil, err
	}
	m := &mpich{launcher, filepath.Join(dir, "loop")}
	gcc := exec.Command("gcc", "-O2", "-Wall", "-Wextra", "-o", m.program, "-x", "c", "-",
		"-I", filepath.Join(prefix, "include"), "-L", lib, "-Wl,-rpath,"+lib, "-lmpi")
	gcc.Stdin = strings.NewReader(loopInC)
	if err := runToStderr(gcc); err != nil {
		m.remove()
		return nil, err
	}
	return m, nil
}

// runToStderr keeps a command's output out of the table.
func runToStderr(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd.Args[0], err)
	}
	return nil
}

func (m *mpich) remove() { os.RemoveAll(filepath.Dir(m.program)) }

func (m *mpich) measure(r *row, least time.Duration) (float64, error) {
	args := []string{"-launcher", "fork", "-hosts", "localhost", "-iface", "lo", "-n", strconv.Itoa(r.ranks)}
	if cpus := r.cpus(); cpus != nil {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(cpus), "[]"), " ", ",")
		args = append(args, "-bind-to", "user:"+list)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, m.launcher, append(append(args, m.program), r.arguments(least)...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "UCX_NET_DEVICES=lo", "FI_TCP_IFACE=lo"), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%v: %w", cmd, err)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
}
