package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// restartPinned runs this command afresh on one CPU, and returns only if it
// cannot. The Go runtime sizes itself and starts threads before main, so pinning
// any later would leave part of the process free.
func (c *benchCommand) restartPinned() error {
	other, own, err := bench.FirstCPUs()
	if err != nil {
		return fmt.Errorf("--pin: %w", err)
	}
	if own == other && !c.hasOtherSide() {
		return errors.New("--pin needs a CPU for each side, and this process may use only one; allow another, or drop --pin")
	}
	if c.listen != "" {
		own, other = other, own
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("--pin: find this program: %w", err)
	}
	args := slices.Insert(slices.Clone(os.Args), 1, fmt.Sprintf("--%s=%d", flagOtherCPU, other))
	err = topology.StartOn([]int{own}, func() error { return syscall.Exec(self, args, os.Environ()) })
	return fmt.Errorf("--pin: restart this program: %w", err)
}

// pinRank pins every thread in place, since a rank learns which it is only by
// joining, and cannot start afresh after that.
func pinRank(sender bool) error {
	cpu, second, err := bench.FirstCPUs()
	if err != nil {
		return fmt.Errorf("--pin: %w", err)
	}
	if sender {
		cpu = second
	}
	only := unix.NewCPUSet(cpu + 1)
	only.Set(cpu)
	runtime.GOMAXPROCS(1)
	// A thread that is still free may start another meanwhile.
	for pinned, again := map[int]bool{}, true; again; {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return fmt.Errorf("--pin: %w", err)
		}
		again = false
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinityDynamic(id, only); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("--pin: %w", err)
			}
			again, pinned[id] = again || !pinned[id], true
		}
	}
	return nil
}
