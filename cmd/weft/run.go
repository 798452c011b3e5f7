package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/launch/ranks"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// A shell's statuses for a program that it cannot start.
const (
	exitCannotStart = 126
	exitNotFound    = 127
)

// bindings are the values of --bind.
var bindings = map[string]func(topology.Host, int) [][]int{
	"none": nil, "core": topology.Host.ByCore, "numa": topology.Host.ByNode,
}

type runCommand struct {
	spec        ranks.Spec
	count, bind string
}

func newRunCommand() *cobra.Command {
	c := new(runCommand)
	cmd := &cobra.Command{
		Use:   "run -n N [flags] [--] PROGRAM [ARG...]",
		Short: "Start the ranks of a job on this machine",
		Long: `Start N copies of a program as the ranks of one job, on this machine. On a
cluster, use its own launcher: the program needs no change.

Output is passed on by whole lines, input goes to rank 0, and signals go to
every rank. When a rank fails the others are ended. No rank outlives this
command, even if it is killed.

The exit status is that of the first rank to fail, or 128 plus the signal that
ended it. It is 126 or 127 if the program cannot be started or found.`,
		Example: `  weft run -n 4 ./solver input.dat
  weft run -n 8 --tag --bind core -- ./solver --steps 100`,
		DisableFlagsInUseLine: true,
		Args:                  c.check,
		RunE:                  c.run,
		ValidArgsFunction:     cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the program is its own
	flags.StringVarP(&c.count, "ranks", "n", "", "start `N` ranks")
	flags.BoolVar(&c.spec.Tag, "tag", false, "start each line of output with its rank")
	flags.StringVar(&c.bind, "bind", "none", "keep each rank to one `PLACE`: core, numa or none")
	flags.BoolVar(&c.spec.KeepGoing, "keep-going", false, "let the other ranks run on when one fails")
	_ = cmd.RegisterFlagCompletionFunc("bind", cobra.FixedCompletions([]string{"core", "numa", "none"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (c *runCommand) check(_ *cobra.Command, args []string) (err error) {
	c.bind = strings.ToLower(strings.TrimSpace(c.bind))
	_, knownBinding := bindings[c.bind]
	c.spec.Count, err = strconv.Atoi(strings.TrimSpace(c.count))
	switch {
	case c.count == "":
		return errors.New("say how many ranks with -n, before the program")
	case c.count == "p":
		return errors.New("write -n in place of -np")
	case err != nil || c.spec.Count < 1 || c.spec.Count > ranks.MaxCount:
		return fmt.Errorf("-n %.20q: give a number of ranks from 1 to %d", c.count, ranks.MaxCount)
	case !knownBinding:
		return fmt.Errorf("--bind %.20q: choose core, numa or none", c.bind)
	case len(args) == 0 || args[0] == "":
		return errors.New("name a program to run")
	}
	c.spec.Program, c.spec.Args = args[0], args[1:]
	return nil
}

func (c *runCommand) run(cmd *cobra.Command, _ []string) error {
	if place := bindings[c.bind]; place != nil {
		host, err := topology.Local()
		if err != nil {
			return err
		}
		c.spec.CPUs = place(host, c.spec.Count)
	}
	c.spec.Stdin, c.spec.Stdout, c.spec.Stderr = inputForRanks(), cmd.OutOrStdout(), cmd.ErrOrStderr()

	signals := make(chan os.Signal, 16)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // as under nohup, which the ranks then inherit
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	job, err := ranks.Start(c.spec)
	if err == nil {
		err = await(job, signals)
	}
	if _, silent := errors.AsType[exitStatus](err); silent || err == nil {
		return err
	}
	status, mend := explainRun(err, c.spec.Program)
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %v%s\n", cmd.CommandPath(), err, mend)
	return status
}

func explainRun(err error, program string) (status exitStatus, mend string) {
	var failure *ranks.Failure
	switch {
	case errors.As(err, &failure):
		return exitStatus(failure.Code), ""
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, exec.ErrDot):
		if _, err := os.Stat(program); err == nil {
			mend = fmt.Sprintf("; for the one here, write %q", "./"+program)
		}
		return exitNotFound, mend
	case errors.Is(err, fs.ErrNotExist):
		return exitNotFound, ""
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.ENOEXEC):
		return exitCannotStart, ""
	}
	return exitFailure, ""
}

var forwarded = []os.Signal{
	unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT,
}

// await passes signals on until the job ends. A second interrupt kills it.
func await(job *ranks.Job, signals <-chan os.Signal) error {
	for interrupted := false; ; {
		select {
		case <-job.Done():
			return job.Wait()
		case s := <-signals:
			got := s.(syscall.Signal)
			passed := got
			if got == unix.SIGINT && interrupted {
				passed = unix.SIGKILL
			}
			interrupted = interrupted || got == unix.SIGINT
			running := job.Signal(passed)
			switch {
			case got == unix.SIGTSTP:
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // a process may always signal itself
			case !running && (got == unix.SIGINT || got == unix.SIGTERM):
				// Only output is left, which nobody reads. A message might wait behind it.
				return exitStatus(exitSignal + got)
			}
		}
	}
}

// inputForRanks is standard input. The ranks are not the terminal's foreground
// group and would be stopped for reading it, so a terminal is read for them.
func inputForRanks() io.Reader {
	foreground, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	switch {
	case err != nil:
		return os.Stdin
	case int(foreground) != unix.Getpgrp():
		return nil
	}
	return struct{ io.Reader }{os.Stdin}
}
