package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/internal/sys/childconn"
)

type conformCommand struct {
	rendezvous
	provider   string
	only       []string
	seed       uint64
	deadline   time.Duration
	slow, json bool
	child      string // the provider to serve, in a process that the command started
}

func newConformCommand() *cobra.Command {
	var c conformCommand
	cmd := &cobra.Command{
		Use:   "conform",
		Short: "Run the conformance suite between two processes or two hosts",
		Long: "Check each provider that works here against every rule of the conformance\n" +
			"suite, between two processes. They start on this host, unless one is given\n" +
			"--listen and the other --connect. Those two meet over TCP, through a file or\n" +
			"at a HOST:PORT with the same WEFT_KEY, and the side that connects chooses the\n" +
			"rules. It changes no link, and needs no privilege.\n\n" +
			"The exit status is 0 if every rule that applies holds, and 1 if one is broken\n" +
			"or no provider could be checked.",
		Example: "  weft conform\n" +
			"  weft conform -p verbs --only direct/,failover/ --seed 7\n" +
			"  weft conform -p efa --listen /shared/addr    # on one host\n" +
			"  weft conform -p efa --connect /shared/addr   # on another\n" +
			"  weft conform --listen :7400                  # with WEFT_KEY set on both\n" +
			"  weft conform --connect node1:7400",
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return c.parse(cmd.Flags()) }),
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.provider, "provider", "p", "", "check only the provider `NAME`, whatever FI_PROVIDER says")
	flags.StringSliceVar(&c.only, "only", nil, "check only the rules that start with a `PREFIX,...`")
	flags.Uint64Var(&c.seed, "seed", 1, "vary the sizes and timings by this `N`")
	flags.DurationVar(&c.deadline, "deadline", 2*time.Minute, "count a rule as broken after this `TIME`")
	flags.BoolVar(&c.slow, "slow", false, "inject a third of the faults, for an emulated device")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	c.addFlags(flags)
	flags.StringVar(&c.child, flagChild, "", "be the far process for this provider")
	flags.Lookup(flagChild).Hidden = true
	_ = cmd.RegisterFlagCompletionFunc("only", cobra.FixedCompletions(fabrictest.Rules(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (c *conformCommand) parse(flags *pflag.FlagSet) error {
	if err := c.check(flags); err != nil {
		return err
	}
	switch {
	case c.deadline <= 0 || c.deadline > 24*time.Hour:
		return errors.New("--deadline must be above zero, and at most 24h")
	case flags.Changed("provider") && c.provider == "":
		return errors.New("--provider needs a name; weft info -l lists them")
	case flags.Changed("only") && len(c.only) == 0:
		return errors.New("--only needs the start of a rule's name, such as frames/")
	case c.listen != "" && slices.ContainsFunc([]string{"only", "seed", "deadline", "slow"}, flags.Changed):
		return errors.New("give --only, --seed, --deadline and --slow to the side that has --connect")
	}
	for i, prefix := range c.only {
		c.only[i] = strings.ToLower(strings.TrimSpace(prefix))
		if c.only[i] == "" || len(fabrictest.Rules(fabrictest.Only(c.only[i]))) == 0 {
			return fmt.Errorf("--only %q: no rule starts so; the groups are %s", prefix, strings.Join(ruleGroups(), " "))
		}
	}
	return nil
}

func ruleGroups() (groups []string) {
	for _, name := range fabrictest.Rules() {
		if group := name[:strings.Index(name, "/")+1]; !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

func (c *conformCommand) run(ctx context.Context, out io.Writer) error {
	// The suite opens many endpoints, so only the control endpoint may use the port.
	wellKnown := os.Getenv(listenVariable)
	if err := os.Unsetenv(listenVariable); err != nil {
		return err
	}
	config := configFor(c.provider)
	providers, err := fabric.Providers(config)
	if err != nil {
		return err
	}
	if c.child != "" {
		conn, err := childconn.ToParent()
		if err != nil {
			return err
		}
		return serveConformance(providers, c.child, conn)
	}
	info, err := fabric.Inspect(config)
	if err != nil {
		return err
	}
	if info.Err != nil {
		return errors.Join(info.Err, capabilitiesOf(info).reasons())
	}

	var report conformReport
	if c.hasOtherSide() {
		report, err = c.withOtherHost(ctx, wellKnown, providers, capabilitiesOf(info), out)
	} else {
		report, err = c.checkAll(providers, capabilitiesOf(info), out, func(name string) (farProcess, error) { return c.startChild(ctx, name) })
	}
	if err == nil && c.json {
		err = writeJSON(out, report)
	}
	if err != nil {
		return err
	}
	return report.err()
}
