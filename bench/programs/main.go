// Programs measures Weft where a program is not a pinned ping-pong, between two
// processes, and prints a Markdown table. Each case takes turns with the plainer one
// that it is compared with, so that a change in the machine's load reaches both.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/bench/internal/pair"
)

// A study is some lines of the table. Both sides run it.
type study struct {
	name string
	pin  []bool // one for each run
	run  func(*side)
}

var studies = []study{
	{"tails", []bool{false}, tails},
	{"goroutines", []bool{true, false}, goroutines},
	{"queues", []bool{true}, queues},
	{"clutter", []bool{true}, clutter},
	{"overlap", []bool{true, false}, overlap},
	{"scaling", []bool{false}, scaling},
}

func main() { harness.Check(run(os.Args[1:], os.Stdout)) }

func run(args []string, out io.Writer) error {
	var names []string
	for _, s := range studies {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("programs", flag.ExitOnError)
	media := flags.String("media", "shm,tcp", "the media to measure")
	chosen := flags.String("studies", strings.Join(names, ","), "the studies to run")
	scale := flags.Float64("scale", 1, "a factor on every count and size")
	harness.Check(harness.Parse(flags, args, "scale"))

	if pair.Side() != "" {
		return runSide(studies[slices.Index(names, *chosen)], *media, *scale, out)
	}
	fmt.Fprint(out, "| Medium | Cores | Case | Figure | Against | Ratio |\n|---|---|---|--:|--:|--:|\n")
	for _, name := range harness.Must(harness.Choose("study", *chosen, names)) {
		for medium := range strings.SplitSeq(*media, ",") {
			args := []string{"-studies", name, "-media", medium, "-scale", fmt.Sprint(*scale)}
			for _, pin := range studies[slices.Index(names, name)].pin {
				if err := pair.Launch(args, pin, out); err != nil {
					return fmt.Errorf("%s on %s: %w", name, medium, err)
				}
			}
		}
	}
	return nil
}
