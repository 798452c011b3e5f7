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
)

const noCPU = -1

// restartPinned runs this command afresh on one CPU, and returns only if it
// cannot. The Go runtime sizes itself and starts threads before main, so pinning
// any later would leave part of the process free.
func (c *benchCommand) restartPinned() error {
	cpus, err := allowedCPUs(2)
	if err != nil {
		return err
	}
	if len(cpus) < 2 && c.listen == "" && c.connect == "" {
		return errors.New("--pin needs a CPU for each side, and this process may use only one; allow another, or drop --pin")
	}
	own, other := cpus[len(cpus)-1], cpus[0]
	if c.listen != "" {
		own, other = other, own
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("--pin: find this program: %w", err)
	}
	runtime.LockOSThread()
	args := slices.Insert(slices.Clone(os.Args), 1, fmt.Sprintf("--%s=%d", flagOtherCPU, other))
	return onCPU(own, func() error {
		return fmt.Errorf("--pin: restart this program: %w", syscall.Exec(self, args, os.Environ()))
	})
}

// pinRank pins every thread in place, since a rank learns which it is only by
// joining, and cannot start afresh after that.
func pinRank(sender bool) error {
	cpus, err := allowedCPUs(2)
	if err != nil {
		return err
	}
	if !sender {
		cpus = cpus[:1]
	}
	var only unix.CPUSet
	only.Set(cpus[len(cpus)-1])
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
			if err := unix.SchedSetaffinity(id, &only); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("--pin: %w", err)
			}
			again, pinned[id] = again || !pinned[id], true
		}
	}
	return nil
}

// allowedCPUs returns the first few CPUs on which this thread may run.
func allowedCPUs(most int) ([]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("--pin: list the CPUs: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < min(most, allowed.Count()); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// onCPU moves a locked thread to a CPU while it starts a program, which then
// stays there.
func onCPU(cpu int, start func() error) error {
	var before, only unix.CPUSet
	only.Set(cpu)
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &only)); err != nil {
		return fmt.Errorf("--pin: move to CPU %d: %w", cpu, err)
	}
	return errors.Join(start(), unix.SchedSetaffinity(0, &before))
}
