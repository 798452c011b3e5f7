// Weft shows what a host offers the fabric, checks and measures it, and starts jobs.
//
//	weft info      providers, devices, node identity and settings
//	weft doctor    what would slow or break a job here, and the mend
//	weft bench     latency, bandwidth and message rate
//	weft conform   the conformance suite, on this machine's providers
//	weft run       ranks on this machine
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitWarnings = 3
	exitSignal   = 128 // plus its number, as in a shell
)

// An exitStatus is an error that ends the command with that status, and prints nothing.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// errReported ends the command with a failure that has been printed already.
var errReported error = exitStatus(exitFailure)

func main() { os.Exit(run()) }

func run() int {
	// A command checks its arguments in Args, so any error before this hook is one of usage.
	started := false
	root := newRootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), strings.TrimSpace(strings.TrimPrefix(err.Error(), "weft: ")))
	if started {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false // they are listed in the order that a newcomer needs them
	root := &cobra.Command{
		Use:   "weft",
		Short: "Inspect, check and measure the Weft fabric, and start jobs on it",
		Long: "Inspect, check and measure the Weft fabric, and start jobs on it.\n\n" +
			"Settings come from the environment, as for any program that uses Weft;\n" +
			"weft info -e lists them. The exit status is 1 for a failure and 2 for bad usage.",
		Example: "  weft doctor               # is this host ready for jobs?\n" +
			"  weft bench                # how fast is it?\n" +
			"  weft run -n 4 ./program   # start four ranks",
		Version:       thisBuild().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	root.PersistentFlags().BoolP("help", "h", false, "print this help")
	root.SetUsageTemplate(usageTemplate)
	root.AddCommand(newInfoCommand(), newDoctorCommand(), newBenchCommand(), newConformCommand(), newSurveyCommand(), newRunCommand(),
		newCompletionCommand(), newVersionCommand())
	root.SetHelpCommand(newHelpCommand(root.Commands()))
	completeValues(root)
	return root
}

func writeJSON[T any](out io.Writer, report T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
