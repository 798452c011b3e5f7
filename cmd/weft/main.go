// Weft shows what a host offers the fabric, and measures it.
//
//	weft info     providers, devices, node identity and settings
//	weft bench    latency, bandwidth and message rate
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
	exitFailure = 1
	exitUsage   = 2
)

// errReported ends the command with a failure that someone else has told of.
var errReported = errors.New("already reported")

func main() { os.Exit(run()) }

func run() int {
	// A command checks its arguments in Args, so any error before this hook is one of usage.
	started := false
	root := &cobra.Command{
		Use:              "weft",
		Short:            "Inspect and measure the Weft fabric",
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(newInfoCommand(), newBenchCommand(), newRunCommand(), newConformCommand())

	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case !started:
		fmt.Fprintf(os.Stderr, "%[1]s: %[2]v\nRun '%[1]s --help' for usage.\n", cmd.CommandPath(), err)
		return exitUsage
	case !errors.Is(err, errReported):
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), strings.TrimPrefix(err.Error(), "weft: "))
	}
	return exitFailure
}

func writeJSON[T any](out io.Writer, report T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
