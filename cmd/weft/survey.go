package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/cli/survey"
	"github.com/weft-fabric/weft/providers/efa"
	"github.com/weft-fabric/weft/providers/verbs"
)

const stepTimeout = 30 * time.Minute

type surveyCommand struct {
	rendezvous
	only  []string
	child bool
	other *surveyPeer // nil on one host
}

// A surveyStep is another of this program's commands, or else a function.
type surveyStep struct {
	name, question string
	env, args      string
	paired         bool // with the same step on the other host
	run            func(context.Context, io.Writer) error
}

var surveySteps = []surveyStep{
	{name: "info", question: "Which ports, GIDs, partitions and classes are chosen?", args: "info"},
	{name: "registration", question: "What does registering cost?", run: func(_ context.Context, out io.Writer) error { return survey.Registration(out) }},
	{name: "pages", question: "Do reads from huge pages return the right bytes?", run: survey.Pages},
	{name: "kill", question: "How soon is a killed peer noticed?", run: func(ctx context.Context, out io.Writer) error {
		return survey.Kill(ctx, out, childOf(ctx, "survey", "--"+flagChild))
	}},
	{name: "doctor", question: "Does every pair of rails connect?", args: "doctor", paired: true},
	{name: "messages", question: "Where should copying give way to registering?", args: "bench --size 8,4K,16K,64K,255K,256K,1M", paired: true},
	{name: "rails", question: "What do all rails carry?", args: "bench bw --size 64M --window 4", paired: true},
	{name: "one-rail", question: "What does one carry?", env: "WEFT_MAX_RAILS=1", args: "bench bw --size 64M --window 4", paired: true},
	{name: "region", question: "What do all carry from a region?", args: "bench read --size 8,1M,64M --window 4", paired: true},
	{name: "conform", question: "Does every rule hold?", args: "conform", paired: true},
	{name: "counters", question: "Were packets lost, or receivers not ready?", args: "info"},
}

func newSurveyCommand() *cobra.Command {
	var c surveyCommand
	cmd := &cobra.Command{
		Use:   "survey",
		Short: "Try this site's RDMA adapters, and print a report to send back",
		Long: "Run every check and measurement that needs a real RDMA adapter, on verbs or\n" +
			"efa alone, and print one report. It takes some minutes, changes no link, and\n" +
			"needs no privilege. The report names devices and their addresses.\n\n" +
			"Give --listen to one host and --connect to another. With a HOST:PORT, the ten\n" +
			"ports after it must be open too. With neither, it uses this host alone.\n\n" +
			"The exit status is 1 if a step fails. The others still run.",
		Example: "  weft survey --listen /shared/addr > a.txt    # on one host\n" +
			"  weft survey --connect /shared/addr > b.txt   # on another\n" +
			"  weft survey --only registration,kill",
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			return errors.Join(c.check(cmd.Flags()), c.checkSteps(), c.checkPort())
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.child {
				return survey.AwaitKill(cmd.Context(), cmd.OutOrStdout())
			}
			return c.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&c.only, "only", nil, "run only the steps `NAME,...`, the same on both sides")
	c.addFlags(flags)
	flags.BoolVar(&c.child, flagChild, false, "be the process that is killed")
	flags.Lookup(flagChild).Hidden = true
	return cmd
}

func (c *surveyCommand) checkSteps() error {
	var names []string
	for _, step := range surveySteps {
		names = append(names, step.name)
	}
	for _, name := range c.only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--only %q: the steps are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (c *surveyCommand) checkPort() error {
	at := cmp.Or(c.listen, c.connect)
	if !isHostPort(at) {
		return nil
	}
	_, port, _ := net.SplitHostPort(at)
	highest := math.MaxUint16 - (len(surveySteps) - 1)
	if number, err := strconv.Atoi(port); err != nil || number < 1 || number > highest {
		return fmt.Errorf("%q: the steps use the ports after this one too; choose one from 1 to %d", at, highest)
	}
	return nil
}

func (c *surveyCommand) isChosen(step surveyStep) bool {
	return len(c.only) == 0 || slices.Contains(c.only, step.name)
}

// pairedSteps names the chosen steps that need the other side.
func (c *surveyCommand) pairedSteps() string {
	var names []string
	for _, step := range surveySteps {
		if step.paired && c.isChosen(step) {
			names = append(names, step.name)
		}
	}
	return strings.Join(names, ",")
}

// showRDMASettings prints the settings that choose ports and classes, without which a report misleads. None is a secret.
func showRDMASettings(out io.Writer) {
	for _, s := range fabric.Settings() {
		if s.SetBy != "" && (strings.HasPrefix(s.Field, "Verbs") || s.Field == "EFAInterfaces" || strings.HasSuffix(s.Field, "Rails")) {
			fmt.Fprintf(out, "%s=%q\n", s.SetBy, s.Value)
		}
	}
}

func (c *surveyCommand) run(ctx context.Context, out io.Writer) error {
	name := "efa"
	if len(efa.Devices()) == 0 {
		name = "verbs"
		if _, err := verbs.Describe(); err != nil {
			return err
		}
	}
	var host unix.Utsname
	if err := errors.Join(unix.Uname(&host), os.Setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0"), os.Setenv("FI_PROVIDER", name),
		os.Setenv("FI_LOG_LEVEL", "warn"), os.Unsetenv(listenVariable)); err != nil {
		return err
	}
	if _, err := fabric.Inspect(fabric.Config{}); err != nil {
		return err // a bad setting, which would fail every step
	}
	if c.hasOtherSide() {
		other, err := meetSurvey(ctx, &c.rendezvous, name+",tcp", c.pairedSteps())
		if err != nil {
			return err
		}
		defer other.close()
		c.other = other
	}
	fmt.Fprintf(out, "%v, Linux %s, %s\n", thisBuild(), unix.ByteSliceToString(host.Release[:]), name)
	showRDMASettings(out)
	var failed []string
	if c.other != nil && c.pairedSteps() != "" {
		if err := c.other.checkPath(name, rdmaPathWait); err != nil {
			fmt.Fprintln(out, "failed:", err)
			failed = append(failed, "connecting over "+name)
		}
	}
	for i, step := range surveySteps {
		if !c.isChosen(step) {
			continue
		}
		fmt.Fprintf(out, "\n== %s: %s\n", step.name, step.question)
		if err := c.runStep(ctx, out, i, name); err != nil {
			fmt.Fprintln(out, "failed:", err)
			failed = append(failed, step.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("these steps failed: %s; send the report all the same", strings.Join(failed, ", "))
	}
	return nil
}

func (c *surveyCommand) runStep(ctx context.Context, out io.Writer, index int, providerName string) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	step := surveySteps[index]
	if step.run != nil {
		return step.run(ctx, out)
	}
	args, env := strings.Fields(step.args), strings.Fields(step.env)
	if step.name == "conform" {
		args = append(args, "-p", providerName)
	}
	if step.paired && c.other != nil {
		if err := c.other.await(ctx, step.name); err != nil {
			return err
		}
		args = append(args, c.flagsFor(index)...)
		env = append(env, "FI_PROVIDER="+providerName+",tcp") // to meet by, even if RDMA cannot connect
	}
	child := childOf(ctx, args...)
	child.Env, child.Stdout, child.Stderr = append(child.Env, env...), out, out
	err := child.Run()
	if step.name == "doctor" && child.ProcessState.ExitCode() == exitWarnings {
		return nil
	}
	return err
}

// flagsFor gives each step a meeting place of its own, so that it cannot meet the other side's last one.
func (c *surveyCommand) flagsFor(index int) []string {
	flag, at := "--listen", c.listen
	if at == "" {
		flag, at = "--connect", c.connect
	}
	if host, port, _ := net.SplitHostPort(at); isHostPort(at) {
		number, _ := strconv.Atoi(port) // isHostPort has checked it
		at = net.JoinHostPort(host, strconv.Itoa(number+index))
	} else {
		at += "." + surveySteps[index].name
	}
	return []string{flag, at, "--wait", c.wait.String()}
}
