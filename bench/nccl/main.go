// Nccl measures the NCCL plug-in between two lab hosts, under the driver in test/nccl, and prints a
// Markdown table of medians. It builds the plug-in, and needs what scripts/lab needs, and a quiet machine.
//
//	sudo go run ./bench/nccl
//	sudo go run ./bench/nccl -rows link-down,silent-loss -rounds 9
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/test/nccl"
)

var experiments = map[string]func(*runner){"unequal": unequal, "capped": capped, "link-down": linkDown, "silent-loss": silentLoss}

// A runner is one run of an experiment.
type runner struct {
	harness.T
	driver      nccl.Driver
	rounds      int
	span        time.Duration
	interrupted context.Context
}

func main() {
	lab.Serve()
	harness.Check(run())
}

func run() error {
	rows := flag.String("rows", "unequal,capped,link-down,silent-loss", "the experiments to run")
	rounds := flag.Int("rounds", 3, "measurements behind each median")
	span := flag.Duration("span", time.Second, "length of each measurement of bandwidth")
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "span"))
	chosen := harness.Must(harness.Choose("experiment", *rows, slices.Sorted(maps.Keys(experiments))))
	harness.Output(exec.Command(lab.Script(&harness.T{}, "plugins")))
	driver := harness.Must(nccl.Build())

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	printRow("With 2 channels of 8 requests", "Target", fmt.Sprint("Median of ", *rounds))
	printRow("---", "---", "---")
	var failures error
	for _, name := range chosen {
		t := &runner{driver: driver, rounds: *rounds, span: *span, interrupted: interrupted}
		t.Run(func() { experiments[name](t) })
		if t.Failed() {
			failures = errors.Join(failures, fmt.Errorf("%s failed", name))
		}
	}
	return failures
}

func printRow(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

func (t *runner) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.interrupted.Done():
		t.Fatalf("interrupted")
	}
}
