package lab

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Stop sends SIGSTOP and waits for it to take effect.
func (p *Process) Stop() {
	p.t.Helper()
	p.signal(unix.SIGSTOP)
	var err error = unix.EINTR
	for err == unix.EINTR {
		err = unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	must(p.t, err)
	// Our child may be only a wrapper, and the program behind it can run on for a while.
	Await(p.t, p.name+" has stopped", func() bool { return !groupRuns(p.cmd.Process.Pid) })
}

// Resume sends SIGCONT.
func (p *Process) Resume() { p.signal(unix.SIGCONT) }

func groupRuns(group int) bool {
	entries, _ := os.ReadDir("/proc") // without it, our child is all that we can know of
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			return false
		}
		its, err := unix.Getpgid(pid)
		return err == nil && its == group && Runs(pid)
	})
}

// Runs reports whether a process has a thread that has neither stopped nor ended.
func Runs(pid int) bool {
	threads, _ := filepath.Glob(filepath.Join("/proc", strconv.Itoa(pid), "task/*/stat")) // the pattern is sound
	return slices.ContainsFunc(threads, func(name string) bool {
		stat, err := os.ReadFile(name)
		return err == nil && !bytes.Contains(stat, []byte(") T ")) && !bytes.Contains(stat, []byte(") Z "))
	})
}
