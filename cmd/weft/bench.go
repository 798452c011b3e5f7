package main

import (
	"cmp"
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
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/cli/progress"
	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// Hidden flags.
const (
	flagCPUProfile = "cpuprofile"
	flagOtherCPU   = "other-cpu"
)

type benchCommand struct {
	rendezvous
	plan        bench.Plan
	sizes       []string
	pin, json   bool
	svg         string
	cpuProfile  string
	child       bool
	joinTimeout time.Duration // --wait, if it was given
	otherCPU    []int         // nil until --pin has taken effect
}

func newBenchCommand() *cobra.Command {
	var c benchCommand
	cmd := &cobra.Command{
		Use:   "bench [lat|bw|read|write|atomic]",
		Short: "Measure latency, bandwidth and message rate",
		Long: "Measure latency (lat), or bandwidth and message rate (bw), or by default both,\n" +
			"between two processes. read, write and atomic measure both for that one-sided\n" +
			"operation.\n\n" +
			"The processes start on this host, unless a launcher starts two ranks, or one\n" +
			"side is given --listen and the other --connect. What to measure can be given\n" +
			"on either side. The exit status is 1 if either side fails.",
		Example: "  weft bench --svg sweep.svg\n" +
			"  FI_PROVIDER=tcp weft bench lat --size 8,4K --pin\n" +
			"  srun --mpi=pmi2 -N 2 -n 2 weft bench            # as a job\n" +
			"  weft bench --listen /shared/addr                # on one host\n" +
			"  weft bench bw --size 1M --connect /shared/addr  # on another",
		ValidArgs: []string{
			"lat\tlatency", "bw\tbandwidth and message rate",
			"read\tone-sided reads", "write\tone-sided writes", "atomic\tremote fetch-and-add",
		},
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(cmd *cobra.Command, args []string) error {
			return c.parse(cmd.Flags(), args)
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&c.sizes, "size", nil, "measure the sizes `N,...` such as 8,64K,1M (default 8 to 1M)")
	flags.IntVar(&c.plan.Iters, "iters", 0, "time `N` round trips or messages (default 250 ms worth)")
	flags.IntVar(&c.plan.Window, "window", 0, fmt.Sprintf("keep `N` messages or accesses in flight (default %d)", bench.DefaultWindow))
	flags.BoolVar(&c.pin, "pin", false, "pin each side to one CPU")
	flags.BoolVar(&c.plan.Verify, "verify", false, "check every byte, which lowers the figures")
	flags.BoolVar(&c.plan.Rotate, "rotate", false, "use more buffers than the cache holds, and read what arrives")
	flags.BoolVar(&c.plan.Register, "register", false, "keep the buffers in regions, which RDMA registers only once")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	flags.StringVar(&c.svg, "svg", "", "also draw a chart in `FILE`")
	c.addFlags(flags)
	flags.StringVar(&c.cpuProfile, flagCPUProfile, "", "write a CPU profile to `FILE`, and the child's to FILE.peer")
	flags.BoolVar(&c.child, flagChild, false, "be the receiving side, and read the parent's address from standard input")
	flags.IntSliceVar(&c.otherCPU, flagOtherCPU, nil, "this process is pinned, and the other side gets this CPU")
	for _, name := range []string{flagCPUProfile, flagChild, flagOtherCPU} {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

func (c *benchCommand) parse(flags *pflag.FlagSet, args []string) error {
	switch {
	case flags.Changed("svg") && c.svg == "":
		return errors.New("--svg needs the name of a file")
	case flags.Changed("iters") && c.plan.Iters < 1:
		return errors.New("--iters must be at least 1")
	case flags.Changed("window") && c.plan.Window < 1:
		return errors.New("--window must be at least 1")
	case flags.Changed("size") && len(c.sizes) == 0:
		return errors.New("--size needs at least one size, such as 64K")
	}
	if flags.Changed("wait") {
		c.joinTimeout = c.wait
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
	return cmp.Or(c.check(flags), c.plan.Check())
}

func (c *benchCommand) run(ctx context.Context, out io.Writer) (err error) {
	rank := c.isRank()
	if !rank {
		if err := c.checkChartFile(); err != nil {
			return err
		}
		if c.pin && c.otherCPU == nil {
			return c.restartPinned()
		}
	}
	if c.cpuProfile != "" {
		stop, profileErr := startProfile(c.cpuProfile)
		if profileErr != nil {
			return fmt.Errorf("--%s: %w", flagCPUProfile, profileErr)
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	if rank {
		return c.measureAsRank(ctx, out)
	}
	endpoint, err := fabric.Open(c.config())
	if err != nil {
		return err
	}
	defer closeAfter(endpoint, &err)

	switch {
	case c.child:
		return serveParent(ctx, endpoint)
	case c.hasOtherSide():
		peer, err := c.findPeer(ctx, endpoint)
		if err != nil {
			return err
		}
		if c.listen != "" {
			return c.measure(ctx, endpoint, peer, bench.Receiver, out)
		}
		return c.measure(ctx, endpoint, peer, bench.Sender, out)
	default:
		return c.measureWithChild(ctx, endpoint, out)
	}
}

// closeAfter reports the error of Close only if there was no earlier one.
func closeAfter(c io.Closer, err *error) { *err = cmp.Or(*err, c.Close()) }

// measure runs one side of the benchmark, and reports the figures.
func (c *benchCommand) measure(ctx context.Context, endpoint *fabric.Endpoint, peer *fabric.Peer, role bench.Role, out io.Writer) error {
	meter := progress.New(os.Stderr)
	defer meter.Close()
	meter.Set(0, 0, "measuring")
	table := benchTable{out: meter.Above(out)}
	var report benchReport
	err := bench.Run(ctx, endpoint, peer, role, c.plan, func(plan bench.Plan, result bench.Result) error {
		report.add(plan, result)
		if done := len(report.Results); done < len(plan.Sizes) {
			meter.Set(done, len(plan.Sizes), "measuring "+bytesize.Format(plan.Sizes[done]))
		}
		if c.json {
			return nil
		}
		return table.add(plan, result)
	})
	meter.Close()
	if err == nil && c.json {
		err = writeJSON(out, report)
	}
	if err == nil && c.svg != "" {
		err = os.WriteFile(c.svg, report.chart().SVG(), 0o666)
	}
	return err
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
