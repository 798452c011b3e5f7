package ranks

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/topology"
)

// runScript runs a shell script as every rank, and returns their output.
func runScript(t *testing.T, spec Spec, script string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	spec.Program, spec.Args, spec.Stderr = "sh", []string{"-c", script}, &out
	if spec.Stdout == nil {
		spec.Stdout = &out
	}
	job, err := Start(spec)
	require.NoError(t, err)
	err = job.Wait()
	return out.String(), err
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestLinesStayWhole(t *testing.T) {
	const count, lines, pieces = 4, 30, 40
	out, err := runScript(t, Spec{Count: count, Tag: true}, fmt.Sprintf(`
		for line in $(seq %d); do
			for piece in $(seq %d); do printf %%0200d $PMI_RANK; done
			echo
		done
		printf unended >&2`, lines, pieces))
	require.NoError(t, err)
	var want string
	for rank := range count {
		line := fmt.Sprintf("[%d] %s\n", rank, strings.Repeat(fmt.Sprintf("%0200d", rank), pieces))
		want += strings.Repeat(line, lines) + fmt.Sprintf("[%d] unended\n", rank)
	}
	assert.True(t, slices.Equal(sortedLines(want), sortedLines(out)))
}

func TestAnEndlessLineIsBrokenAndNotLost(t *testing.T) {
	out, err := runScript(t, Spec{Count: 2}, "head -c 2500000 /dev/zero")
	require.NoError(t, err)
	assert.Equal(t, 5000000, strings.Count(out, "\x00"))
	assert.Equal(t, 6, strings.Count(out, "\n"))
}

func TestOneRanksOutputIsUnchanged(t *testing.T) {
	out, err := runScript(t, Spec{Count: 1}, `printf 'a\nb'`)
	require.NoError(t, err)
	assert.Equal(t, "a\nb", out)
}

func TestOutputThatCannotBeWrittenIsAnError(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	_, err = runScript(t, Spec{Count: 2, Stdout: full}, "echo result")
	assert.ErrorIs(t, err, syscall.ENOSPC)
}

func TestInputGoesToRankZeroAndNeedNotEnd(t *testing.T) {
	endless, open := io.Pipe()
	defer open.Close()
	out, err := runScript(t, Spec{Count: 2, Stdin: io.MultiReader(strings.NewReader("in\n"), endless)}, `read line; echo "$PMI_RANK:$line"`)
	require.NoError(t, err)
	assert.Equal(t, []string{"0:in\n", "1:\n"}, sortedLines(out))
}

func TestAnOuterLauncherIsHiddenAndTheParentIsPrivate(t *testing.T) {
	env := []string{"PATH=" + os.Getenv("PATH"), "OMPI_COMM_WORLD_RANK=5", "WEFT_SIZE=9", "PMI_SIZE=9", "SLURM_JOB_ID=7"}
	out, err := runScript(t, Spec{Count: 1, Env: env, Parent: "secret"}, "env")
	require.NoError(t, err)
	assert.Subset(t, sortedLines(out), []string{"PMI_SIZE=1\n", "SLURM_JOB_ID=7\n"})
	assert.NotRegexp(t, "OMPI|WEFT|secret", out)
}

func TestTheFirstFailureIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		spec   Spec
		script string
		want   Failure
		out    string
	}{
		"a status":                  {Spec{}, `[ $PMI_RANK = 1 ] && exit 7; sleep 600`, Failure{Rank: 1, Code: 7}, ""},
		"a signal":                  {Spec{}, `[ $PMI_RANK = 2 ] && kill -9 $$; sleep 600`, Failure{Rank: 2, Code: 137, Signal: syscall.SIGKILL}, ""},
		"an abort":                  {Spec{KeepGoing: true}, `[ $PMI_RANK = 1 ] && echo cmd=abort exitcode=9 >&3; sleep 600`, Failure{Rank: 1, Code: 9, Aborted: true}, ""},
		"others that ignore TERM":   {Spec{}, `trap '' TERM; [ $PMI_RANK = 2 ] && exit 3; sleep 600`, Failure{Rank: 2, Code: 3}, ""},
		"others in their own group": {Spec{}, `[ $PMI_RANK = 0 ] && exit 3; exec timeout 600 sleep 600`, Failure{Code: 3}, ""},
		"others that keep going":    {Spec{KeepGoing: true}, `[ $PMI_RANK = 0 ] && exit 3; sleep 1; echo on`, Failure{Code: 3}, "on\non\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.spec.Count = 3
			out, err := runScript(t, c.spec, c.script)
			var failure *Failure
			require.ErrorAs(t, err, &failure)
			assert.Equal(t, c.want, *failure)
			assert.Equal(t, c.out, out)
		})
	}
}

func TestADaemonThatHoldsThePipeDoesNotHoldTheJob(t *testing.T) {
	out, err := runScript(t, Spec{Count: 1, Dir: t.TempDir()}, `
		setsid sh -c 'echo $$; touch left; exec sleep 60' &
		until [ -e left ]; do sleep 0.01; done`)
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(out))
	require.NoError(t, err)
	assert.NoError(t, syscall.Kill(pid, syscall.SIGKILL), "it was still running")
}

func TestRanksAreBoundAndTheirStarterIsNot(t *testing.T) {
	before, err := topology.Local()
	require.NoError(t, err)
	var cpus [][]int
	var want string
	for rank, core := range before.ByCore(3) {
		cpus, want = append(cpus, core[:1]), want+fmt.Sprintf("[%d] Cpus_allowed_list:\t%d\n", rank, core[0])
	}
	out, err := runScript(t, Spec{Count: 3, Tag: true, CPUs: cpus}, "grep Cpus_allowed_list /proc/self/status")
	require.NoError(t, err)
	assert.Equal(t, sortedLines(want), sortedLines(out))
	after, err := topology.Local()
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestStartIsAllOrNothing(t *testing.T) {
	_, err := Start(Spec{Count: 3, Program: "sleep", Args: []string{"600"}, Wrap: func(rank int) []string {
		return map[int][]string{2: {"/no/such/program"}}[rank]
	}})
	assert.ErrorContains(t, err, "start rank 2") // and it returned, so the first two have ended
	_, err = Start(Spec{Count: MaxCount + 1})
	assert.ErrorContains(t, err, "from 1 to 4096 ranks")
}

func TestOnlyOversubscribedRanksGetCoarseTimers(t *testing.T) {
	// Not from /proc/self, where only the main thread may read it without privilege.
	ours, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	require.NoError(t, err)
	const script = `if [ $PMI_RANK = 0 ]; then cat /proc/self/timerslack_ns; fi`
	for _, c := range []struct {
		count int
		want  string
	}{{oversubscribed*runtime.NumCPU() + 1, "1000000\n"}, {1, fmt.Sprintln(ours)}} {
		out, err := runScript(t, Spec{Count: c.count}, script)
		require.NoError(t, err)
		assert.Equal(t, c.want, out)
	}
}
