package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/bench"
	"github.com/weft-fabric/weft/internal/bytesize"
)

// Hidden flags.
const (
	flagCPUProfile = "cpuprofile"
	flagOtherCPU   = "other-cpu"
)

type benchCommand struct {
	plan            bench.Plan
	sizes           []string
	pin, json       bool
	listen, connect string
	wait            time.Duration
	cpuProfile      string
	child           bool
	otherCPU        int // noCPU until --pin has taken effect
}

func newBenchCommand() *cobra.Command {
	var c benchCommand
	cmd := &cobra.Command{
		Use:   "bench [lat|bw|read|write|atomic]",
		Short: "Measure latency, bandwidth and message rate",
		Long: "Measure latency (lat), or bandwidth and message rate (bw), or by default both,\n" +
			"between two processes. read, write and atomic measure both for that one-sided\n" +
			"operation. The processes start on this host, unless one is given --listen\n" +
			"and the other --connect. What to measure can be given on either side.",
		Example: "  weft bench\n" +
			"  FI_PROVIDER=tcp weft bench lat --size 8,4K --pin\n" +
			"  weft bench --listen /shared/addr                # on one host\n" +
			"  weft bench bw --size 1M --connect /shared/addr  # on another",
		ValidArgs: []string{string(bench.Latency), string(bench.Bandwidth), string(bench.Read), string(bench.Write), string(bench.Atomic)},
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(cmd *cobra.Command, args []string) error {
			return c.parse(cmd.Flags(), args)
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&c.sizes, "size", nil, "message sizes `N,...` such as 8,64K,1M (default from 8 to 1M)")
	flags.IntVar(&c.plan.Iters, "iters", 0, "`N` round trips or messages for each size (default as many as fill 250 ms)")
	flags.IntVar(&c.plan.Window, "window", 0, fmt.Sprintf("`N` messages or accesses in flight (default %d)", bench.DefaultWindow))
	flags.BoolVar(&c.pin, "pin", false, "pin each side to one CPU")
	flags.BoolVar(&c.plan.Verify, "verify", false, "check every byte, which lowers the figures")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.StringVar(&c.listen, "listen", "", "be the receiving side, and write its address to `FILE`")
	flags.StringVar(&c.connect, "connect", "", "be the sending side, and read the other's address from `FILE`")
	flags.DurationVar(&c.wait, "wait", 2*time.Minute, "how long to wait for the other side to start")
	flags.StringVar(&c.cpuProfile, flagCPUProfile, "", "write a CPU profile to `FILE`, and the child's to FILE.peer")
	flags.BoolVar(&c.child, flagChild, false, "be the receiving side, and read the parent's address from standard input")
	flags.IntVar(&c.otherCPU, flagOtherCPU, noCPU, "this process is pinned, and the other side gets this CPU")
	for _, name := range []string{flagCPUProfile, flagChild, flagOtherCPU} {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

func (c *benchCommand) parse(flags *pflag.FlagSet, args []string) error {
	switch {
	case flags.Changed("listen") && flags.Changed("connect"):
		return errors.New("give --listen to one side and --connect to the other, not both to one")
	case flags.Changed("listen") && c.listen == "", flags.Changed("connect") && c.connect == "":
		return errors.New("--listen and --connect need the name of a file")
	case flags.Changed("iters") && c.plan.Iters < 1:
		return errors.New("--iters must be at least 1")
	case flags.Changed("window") && c.plan.Window < 1:
		return errors.New("--window must be at least 1")
	case flags.Changed("size") && len(c.sizes) == 0:
		return errors.New("--size needs at least one size, such as 64K")
	case c.wait <= 0:
		return errors.New("--wait must be above zero")
	}
	if len(args) > 0 {
		c.plan.Test = bench.Test(strings.ToLower(args[0]))
	}
	for _, text := range c.sizes {
		size, err := bytesize.Parse(text)
		if err != nil {
			return fmt.Errorf("--size %q: %w", text, err)
		}
		c.plan.Sizes = append(c.plan.Sizes, size)
	}
	return c.plan.Check()
}

func (c *benchCommand) run(ctx context.Context, out io.Writer) (err error) {
	if c.pin && c.otherCPU == noCPU {
		return c.restartPinned()
	}
	if c.cpuProfile != "" {
		stop, profileErr := startProfile(c.cpuProfile)
		if profileErr != nil {
			return fmt.Errorf("--%s: %w", flagCPUProfile, profileErr)
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	defer func() {
		// After a failure, what Close could not deliver is no news.
		if closeErr := endpoint.Close(); err == nil {
			err = closeErr
		}
	}()

	switch {
	case c.child:
		return serveParent(ctx, endpoint)
	case c.listen != "":
		peer, err := acceptThroughFile(ctx, endpoint, c.listen, c.wait)
		if err != nil {
			return err
		}
		return c.measure(ctx, endpoint, peer, bench.Receiver, out)
	case c.connect != "":
		peer, err := connectThroughFile(ctx, endpoint, c.connect, c.wait)
		if err != nil {
			return err
		}
		return c.measure(ctx, endpoint, peer, bench.Sender, out)
	default:
		return c.measureWithChild(ctx, endpoint, out)
	}
}

func (c *benchCommand) measure(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role bench.Role, out io.Writer) error {
	if !c.json {
		return bench.Run(ctx, endpoint, peer, role, c.plan, (&benchTable{out: out}).add)
	}
	var report benchReport
	if err := bench.Run(ctx, endpoint, peer, role, c.plan, report.add); err != nil {
		return err
	}
	return writeJSON(out, report)
}

func startProfile(name string) (stop func() error, err error) {
	file, err := os.Create(name)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
