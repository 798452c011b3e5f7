package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// startRanks runs a script as each of two ranks. In it, $0 is a directory.
func startRanks(t *testing.T, script string, flags ...string) (p *process, dir string) {
	dir = t.TempDir()
	words := append([]string{"PATH=" + os.Getenv("PATH"), "run", "-n", "2"}, flags...)
	return start(t, append(words, "sh", "-c", script, dir)...), dir
}

// awaitPids returns the id that each rank writes to a file named by its number.
func awaitPids(t *testing.T, dir string) (pids []int) {
	for rank := range 2 {
		var pid int
		require.Eventually(t, func() bool {
			text, _ := os.ReadFile(filepath.Join(dir, strconv.Itoa(rank)))
			_, err := fmt.Sscanf(string(text), "%d\n", &pid)
			return err == nil
		}, timeout, pollInterval)
		pids = append(pids, pid)
	}
	return pids
}

// awaitState waits for each process to be in one of /proc's states. X stands for gone.
func awaitState(t *testing.T, states string, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		require.Eventually(t, func() bool {
			state := "X"
			if stat := procFile(pid, "stat"); stat != "" {
				state = strings.Fields(stat)[2]
			}
			return strings.Contains(states, state)
		}, timeout, pollInterval, "process %d is not in state %s", pid, states)
	}
}

func TestRunTagsOutputAndLeavesTheProgramItsFlags(t *testing.T) {
	p, _ := startRanks(t, `echo "$PMI_RANK of $PMI_SIZE"`, "--tag", "--bind", " Core")
	assert.ElementsMatch(t, []string{"[0] 0 of 2", "[1] 1 of 2", ""}, strings.Split(p.succeeds(t), "\n"))
	assert.Equal(t, "x -n 3 --tag $HOME\n", start(t, "run", "-n1", "/bin/echo", "x", "-n", "3", "--tag", "$HOME").succeeds(t))
}

func TestRunExitsAsTheFirstRankToFail(t *testing.T) {
	p, _ := startRanks(t, `[ $PMI_RANK = 1 ] && exit 7; sleep 600`)
	assert.Equal(t, "weft run: rank 1 exited with status 7\n", p.fails(t, 7))
	p, _ = startRanks(t, `[ $PMI_RANK = 0 ] || kill -9 $$`)
	assert.Equal(t, "weft run: rank 1 was ended by signal 9 (killed)\n", p.fails(t, 137))
}

func TestRunForwardsSignals(t *testing.T) {
	p, dir := startRanks(t, `trap 'echo got it; exit 0' USR1; sleep 600 & echo $$ >$0/$PMI_RANK; wait`)
	pids := append(awaitPids(t, dir), p.Process.Pid)
	require.NoError(t, p.Process.Signal(syscall.SIGTSTP))
	awaitState(t, "T", pids...)
	require.NoError(t, p.Process.Signal(syscall.SIGCONT))
	awaitState(t, "SR", pids...)
	require.NoError(t, p.Process.Signal(syscall.SIGUSR1))
	require.NoError(t, p.Wait()) // a rank that failed would have the other ended
	assert.Equal(t, "got it\ngot it\n", p.stdout.String())
}

func TestRunLeavesNoOrphans(t *testing.T) {
	// A rank's group is tied to the command by the time that PMI answers.
	const join = `echo cmd=get_maxes >&3; read answer <&3; `
	const grandchild = `trap '' HUP TERM IO; sleep 600 & ` + join + `echo $! >$0/$PMI_RANK`
	t.Run("when it is killed", func(t *testing.T) {
		p, dir := startRanks(t, grandchild+"; wait")
		pids := awaitPids(t, dir)
		awaitState(t, "SR", pids...)
		require.NoError(t, p.Process.Kill())
		awaitState(t, "XZ", pids...)
	})
	t.Run("when it is killed and a wrapper leads a group", func(t *testing.T) {
		p, dir := startRanks(t, `exec timeout 600 sh -c '`+join+`echo $$ >$0/$PMI_RANK; exec sleep 600' $0`)
		pids := awaitPids(t, dir)
		require.NoError(t, p.Process.Kill())
		awaitState(t, "XZ", pids...)
	})
	t.Run("when the ranks end", func(t *testing.T) {
		p, dir := startRanks(t, grandchild)
		p.succeeds(t)
		awaitState(t, "XZ", awaitPids(t, dir)...)
	})
}

func TestRunRefusesBadUsage(t *testing.T) {
	assertBadUsage(t, map[string]string{
		"run /bin/true":                 "say how many ranks",
		"run /bin/true -n 2":            "before the program",
		"run -n 2":                      "name a program",
		"run -np 2 /bin/true":           "-n in place of -np",
		"run -n 0 /bin/true":            "from 1 to 4096",
		"run -n 1000000000 /bin/true":   "from 1 to 4096",
		"run -n 2 --bind cpu /bin/true": "core, numa or none",
	})
	assert.Contains(t, start(t, "run", "-n", "2", "run.go").fails(t, exitNotFound), `write "./run.go"`)
	assert.Contains(t, start(t, "run", "-n", "2", "./run.go").fails(t, exitCannotStart), "permission denied")
}

func TestRunCanBeEndedWhileNobodyReadsItsOutput(t *testing.T) {
	unread, output, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	defer output.Close()
	room, err := unix.FcntlInt(unread.Fd(), unix.F_GETPIPE_SZ, 0)
	require.NoError(t, err)
	_, err = output.Write(make([]byte, room))
	require.NoError(t, err)

	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	p := exec.CommandContext(ctx, program, "run", "-n", "2", "sh", "-c", `echo stuck; echo $$ >$0/$PMI_RANK`, dir)
	p.Stdout, p.Stderr = output, output
	require.NoError(t, p.Start())
	awaitState(t, "X", awaitPids(t, dir)...)
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	require.Error(t, p.Wait())
	assert.Equal(t, exitSignal+int(syscall.SIGTERM), p.ProcessState.ExitCode())
}
