package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/doctor"
)

type doctorCommand struct {
	rendezvous
	json, child bool
}

func newDoctorCommand() *cobra.Command {
	var c doctorCommand
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what would slow or break a job, and how to mend it",
		Long: "Check this host's settings, providers, limits and interfaces, and give the mend\n" +
			"for each problem. Run it where and as your jobs run. It changes nothing, and\n" +
			"sends nothing to the network. With an MPI on PATH, it prints the line that runs\n" +
			"that MPI's programs on Weft.\n\n" +
			"With --listen on one host and --connect on another, it also tries every pair\n" +
			"of their rails from both ends, with packets of every size, and gives each\n" +
			"pair's round trip, largest packet and rate.\n\n" +
			"The exit status is 0 if all is well, 1 if a job would fail, and 3 if there\n" +
			"are only warnings.",
		Example: "  weft doctor\n" +
			"  srun weft doctor --json              # with the limits that a job gets\n" +
			"  weft doctor --listen /shared/addr    # on one host\n" +
			"  weft doctor --connect /shared/addr   # on another\n" +
			"  weft doctor --listen :7400           # or, with the same WEFT_KEY on both\n" +
			"  weft doctor --connect node1:7400",
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return c.check(cmd.Flags()) }),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.child {
				return doctor.Probe(cmd.Context(), os.Stdin, os.Stdout, os.Stderr)
			}
			return c.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	c.addFlags(flags)
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.BoolVar(&c.child, flagChild, false, "be one of the two processes that try shm")
	flags.Lookup(flagChild).Hidden = true
	return cmd
}

func (c *doctorCommand) run(ctx context.Context, out io.Writer) (err error) {
	done := showStatus("checking this host")
	report := doctorReport{Findings: doctor.Examine(ctx, func(ctx context.Context) *exec.Cmd {
		return childOf(ctx, "doctor", "--"+flagChild)
	})}
	done()

	// What was found here may be why the other host cannot be reached.
	var compareErr error
	if c.hasOtherSide() {
		var findings []doctor.Finding
		report.Pairs, findings, compareErr = c.compare(ctx)
		report.Findings = append(report.Findings, findings...)
	}
	report.count(compareErr == nil)
	if c.json {
		err = writeJSON(out, report)
	} else {
		_, err = io.WriteString(out, report.text(styleOf(os.Stdout)))
	}
	switch {
	case err != nil:
		return err
	case compareErr != nil:
		return compareErr
	case report.Errors > 0:
		return errReported
	case report.Warnings > 0:
		return exitStatus(exitWarnings)
	}
	return nil
}

func (c *doctorCommand) compare(ctx context.Context) ([]doctor.Pair, []doctor.Finding, error) {
	endpoint, err := fabric.Open(c.config())
	if err != nil {
		return nil, nil, err
	}
	defer endpoint.Close() // the other side reports anything that it misses
	peer, err := c.findPeer(ctx, endpoint)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(os.Unsetenv(listenVariable), os.Unsetenv("WEFT_ADVERTISE")); err != nil {
		return nil, nil, err
	}
	defer showStatus("trying every pair of rails")()
	return doctor.Compare(ctx, endpoint, peer)
}
