// Package nccl runs a C program that calls the NCCL plug-in as NCCL does, between two lab hosts.
// The tests here and bench/nccl use it. They need root, a C compiler, and scripts/plugins to have run.
package nccl

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Newest is the latest version of NCCL's table that the plug-in has.
const Newest = 12

// A Driver is the built program, and the version of the table that it is to use.
type Driver struct {
	Version         int
	program, plugin string
}

// Build compiles the driver into the module's build folder.
func Build() (Driver, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return Driver{}, err
	}
	root := filepath.Dir(string(goMod))
	d := Driver{Newest, filepath.Join(root, "build/nccl-driver"), filepath.Join(root, "build/plugins/libnccl-net-weft.so")}
	if _, err := os.Stat(d.plugin); err != nil {
		return d, fmt.Errorf("%w: run make plugins", err)
	}
	sources, _ := filepath.Glob(filepath.Join(root, "test/nccl/testdata/*.c")) // the pattern is good
	flags := strings.Fields("-O3 -g -std=gnu11 -Wall -Wextra -Wno-unused-parameter -Werror -pthread")
	if out, err := exec.Command("cc", slices.Concat(flags, sources, []string{"-ldl", "-o", d.program})...).CombinedOutput(); err != nil {
		return d, fmt.Errorf("cc: %w\n%s", err, out)
	}
	return d, nil
}

// Start runs a scenario of testdata/main.c with rank 0 on one host and rank 1 on another.
func (d Driver) Start(t lab.T, first, second lab.Host, scenario string) (a, b *Rank) {
	const bootstraps = 3
	var ends [2][]*os.File
	for range bootstraps {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		must(t, err)
		for rank, fd := range pair {
			end := os.NewFile(uintptr(fd), "bootstrap")
			defer end.Close()
			ends[rank] = append(ends[rank], end)
		}
	}
	command := func(rank int, h lab.Host) *exec.Cmd {
		argv := append([]string{d.program, d.plugin, fmt.Sprint(d.Version), fmt.Sprint(rank)}, strings.Fields(scenario)...)
		cmd := h.Command(argv...)
		cmd.ExtraFiles = ends[rank]
		// The first of each is overridden by the host's. FI_PROVIDER is as under MPI, and RDMA devices are left alone.
		cmd.Env = slices.Concat([]string{"WEFT_PROVIDER=^verbs,efa"}, slices.DeleteFunc(cmd.Env, isUsersOwn), []string{"FI_PROVIDER=weft"})
		return cmd
	}
	return start(t, command(0, first)), start(t, command(1, second))
}

func isUsersOwn(variable string) bool {
	return strings.HasPrefix(variable, "NCCL_") && slices.Contains(os.Environ(), variable)
}

func must(t lab.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
