// Mpi measures the libfabric provider beside libfabric's and Open MPI's own transports, and
// prints a Markdown table of medians. Each rank is bound to a core, and the contenders take turns.
//
// It needs a quiet machine, what scripts/lab, scripts/plugins and bench/peers/peer need, and
// Debian's openmpi-bin, libopenmpi-dev and lammps, which make test-mpi installs.
//
//	sudo go run ./bench/mpi
//	sudo go run ./bench/mpi -rows shm-8,silent-loss -rounds 9
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/stats"
)

func main() {
	var all []string
	for _, r := range rows {
		all = append(all, r.name)
	}
	names := flag.String("rows", strings.Join(all, ","), "the rows to measure")
	rounds := flag.Int("rounds", 5, "measurements behind each median")
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds"))
	chosen := harness.Must(harness.Choose("row", *names, all))

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	t := &runner{ctx: interrupted}
	t.Run(func() {
		t.prepare()
		fmt.Printf("| Median of %d | Weft (range) | Against | Its figure | Ratio | Target |\n|---|--:|---|--:|--:|---|\n", *rounds)
		for _, r := range rows {
			if slices.Contains(chosen, r.name) {
				fmt.Println(r.line(r.measure(t, *rounds)))
			}
		}
	})
	stop()
	if t.Failed() { // a missed target is not a failure
		os.Exit(1)
	}
}

// measure returns Weft's figures, and then its rival's if it has one.
func (r row) measure(t *runner, rounds int) [][]float64 {
	var measurements []func() float64
	for _, on := range r.transports {
		measurements = append(measurements, func() float64 { return r.take(t, on) })
	}
	return stats.InTurn(rounds, measurements...)
}

func (r row) line(figures [][]float64) string {
	own := stats.Median(figures[0])
	rival := "| |"
	if len(figures) > 1 {
		theirs := stats.Median(figures[1])
		rival = fmt.Sprintf("%s | %s | %.2f×", r.transports[1].name, stats.Format(theirs), own/theirs)
	}
	return fmt.Sprintf("| %s | %s (%s to %s) | %s | %s |",
		r.what, stats.Format(own), stats.Format(slices.Min(figures[0])), stats.Format(slices.Max(figures[0])), rival, r.target)
}
