// Package harness has what the benchmark programs share: ending on an error, checking
// their flags, and running other programs or themselves as the ranks of a job.
package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/launch/ranks"
)

// Check ends the process on an error, and so any other side too.
func Check(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

// Must is Check for a call with a result.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Parse reads a command line that has only flags. The numbers named must be above zero.
func Parse(flags *flag.FlagSet, args []string, positive ...string) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see -help", flags.Arg(0))
	}
	for _, name := range positive {
		if value := flags.Lookup(name).Value.String(); value == "0" || value == "0s" || value[0] == '-' {
			return fmt.Errorf("-%s must be above zero", name)
		}
	}
	return nil
}

// Choose splits a list at its commas, and checks that each item is one of all.
func Choose(what, list string, all []string) ([]string, error) {
	chosen := strings.Split(list, ",")
	for _, item := range chosen {
		if !slices.Contains(all, item) {
			return nil, fmt.Errorf("there is no %s %q; choose from %s", what, item, strings.Join(all, ", "))
		}
	}
	return chosen, nil
}

// Output runs a command that must succeed, and returns what it printed.
func Output(cmd *exec.Cmd) string {
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		Check(fmt.Errorf("%v: %w", cmd, err))
	}
	return string(output)
}

// Figure reads output that is one number.
func Figure(output string) float64 { return Must(strconv.ParseFloat(strings.TrimSpace(output), 64)) }

// RunRanks runs this program as a job, and returns what it printed. Each rank gets one of
// cpus, unless that is nil.
func RunRanks(count int, cpus []int, args ...string) string {
	var output strings.Builder
	job := Must(ranks.Start(ranks.Spec{
		Count: count, Program: Must(os.Executable()), Args: args, Env: append(os.Environ(), "FI_TCP_IFACE=lo"),
		CPUs: slices.Collect(slices.Chunk(cpus, 1)), Stdout: &output, Stderr: os.Stderr,
	}))
	Check(job.Wait())
	return output.String()
}
