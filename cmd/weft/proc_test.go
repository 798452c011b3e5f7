package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const pollInterval = 5 * time.Millisecond

// procFile is empty once the process has gone.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func threadsOf(pid int) (dirs []string) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		dirs = append(dirs, "task/"+thread.Name())
	}
	return dirs
}

// child waits for the command's second process. Before its exec that is a copy of the
// first, and package os starts a child of its own too, so the arguments must show it.
func (p *process) child(t *testing.T) (pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		for _, thread := range threadsOf(p.Process.Pid) {
			for word := range strings.FieldsSeq(procFile(p.Process.Pid, thread+"/children")) {
				pid, _ = strconv.Atoi(word)
				if strings.Contains(procFile(pid, "cmdline"), "\x00--"+flagChild) {
					return true
				}
			}
		}
		return false
	}, timeout, time.Millisecond)
	return pid
}

func isPinned(pid, cpu int) bool {
	threads := threadsOf(pid)
	return len(threads) > 1 && !slices.ContainsFunc(threads, func(thread string) bool {
		return !strings.Contains(procFile(pid, thread+"/status"), fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpu))
	})
}
