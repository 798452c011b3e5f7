package main

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasHelpThatFitsATerminal(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Hidden {
			continue
		}
		assert.NotEmpty(t, cmd.Short, cmd.Name())
		assert.NotEmpty(t, cmd.Long, cmd.Name())
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		for line := range strings.SplitSeq(cmd.Long+"\n"+cmd.UsageString(), "\n") {
			assert.LessOrEqual(t, len(line), 80, line)
		}
	}
	assert.Equal(t, start(t, "doctor", "-h").succeeds(t), start(t, "help", "doctor").succeeds(t))
}

func TestTheManualHasTheFlagsOfItsCommands(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command.md")
	require.NoError(t, err)
	for _, cmd := range []*cobra.Command{newInfoCommand(), newDoctorCommand(), newBenchCommand(), newSurveyCommand(), newVersionCommand()} {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			assert.True(t, flag.Hidden || strings.Contains(string(manual), "--"+flag.Name), "weft %s --%s", cmd.Name(), flag.Name)
		})
	}
}

func TestVersion(t *testing.T) {
	build := decode[buildReport](t, start(t, "version", "--json").succeeds(t))
	assert.Equal(t, "(devel)", build.Version, "TestMain builds without git's stamp")
	assert.Equal(t, "linux/"+runtime.GOARCH, build.Platform)
	assert.Equal(t, build.String()+"\n", start(t, "--version").succeeds(t))
}

func TestCompletion(t *testing.T) {
	// The last line tells the shell what else to do: 0 offers files, and 4 does not.
	for line, want := range map[string]string{
		"doc":               "doctor\n:4\n",
		"help doc":          "doctor\n:4\n",
		"info ":             ":4\n",
		"info -p t":         "tcp\n:36\n",
		"bench ":            "lat\nbw\nread\nwrite\natomic\n:4\n",
		"bench lat ":        ":4\n",
		"bench --size 8,64": "8,64\n8,64K\n:36\n",
		"bench --iters ":    ":4\n",
		"bench --svg ":      ":0\n",
		"doctor --connect ": ":0\n",
	} {
		run := start(t, append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
		require.NoError(t, run.Wait())
		assert.Equal(t, want, run.stdout.String(), line)
	}
	for _, shell := range shells {
		assert.Contains(t, start(t, "completion", shell).succeeds(t), shell+" completion")
	}
}
