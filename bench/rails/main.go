// Rails measures striping and failover between two lab hosts, and prints a
// Markdown table of medians. It needs what scripts/lab needs, and a quiet machine.
//
//	sudo go run ./bench/rails
//	sudo go run ./bench/rails -rows link-down,silent-loss -rounds 9
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// An experiment yields one or more rows of the table.
type experiment struct {
	name string
	run  func(*runner) []row
}

var experiments = []experiment{
	{"two-equal", striping("2 equal rails", 95, 2000, 2000)},
	{"four-equal", striping("4 equal rails", 95, 1000, 1000, 1000, 1000)},
	{"unequal", striping("rails of 4:1", 90, 2000, 500)},
	{"link-down", failover("link down", 100*time.Millisecond, linkDown)},
	{"silent-loss", failover("silent loss", 300*time.Millisecond, silentLoss)},
	{"latency", latency},
}

type row struct{ what, target, measured string }

func main() {
	lab.Serve()
	var all []string
	for _, e := range experiments {
		all = append(all, e.name)
	}
	var s settings
	rows := flag.String("rows", strings.Join(all, ","), "the experiments to run")
	flag.IntVar(&s.rounds, "rounds", 5, "measurements behind each median")
	flag.DurationVar(&s.span, "span", 1500*time.Millisecond, "length of each measurement of bandwidth")
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "span"))
	chosen := harness.Must(harness.Choose("experiment", *rows, all))
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ok := report(interrupted, os.Stdout, chosen, s)
	stop()
	if !ok {
		os.Exit(1)
	}
}

// report prints the table, and says whether every experiment ran and every
// message was right. A missed target is not a failure.
func report(ctx context.Context, out io.Writer, chosen []string, s settings) bool {
	printRow := func(r row) { fmt.Fprintf(out, "| %s | %s | %s |\n", r.what, r.target, r.measured) }
	printRow(row{"With 1 MiB messages", "Target", fmt.Sprintf("Median of %d", s.rounds)})
	printRow(row{"---", "---", "---"})

	ok, messages, wrong := true, 0, 0
	for _, e := range experiments {
		if !slices.Contains(chosen, e.name) || ctx.Err() != nil {
			continue
		}
		t := &runner{settings: s, ctx: ctx}
		for _, r := range t.run(e) {
			printRow(r)
		}
		ok, messages, wrong = ok && !t.Failed(), messages+t.messages, wrong+t.wrong
	}
	printRow(row{"lost, duplicated, reordered or corrupt", "none", fmt.Sprintf("%d of %d messages", wrong, messages)})
	return ok && wrong == 0 && ctx.Err() == nil
}
