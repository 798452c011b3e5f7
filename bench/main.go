// Bench measures Weft beside libfabric, UCX and the floor, and prints Markdown
// tables of medians. The floor is a bare ring for shm and a bare socket for tcp.
//
// Run it with make bench, which builds what it needs. The contenders take turns
// within every round, so that a change in the machine's load reaches them all.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/harness"
)

func main() { harness.Check(run()) }

var allParts = []string{"headline", "rotating", "sizes", "programs"}

type options struct {
	programs
	media  []string
	rounds int
	scale  float64
	charts string
}

func run() error {
	var o options
	flag.StringVar(&o.weft, "weft", "bin/weft", "the weft `command`")
	flag.StringVar(&o.peer, "peer", "bench/peers/peer", "the `script` that runs the others")
	flag.StringVar(&o.charts, "charts", "bin", "the `directory` for the charts by size")
	flag.IntVar(&o.rounds, "rounds", 5, "how many times to take each figure")
	flag.Float64Var(&o.scale, "scale", 0.2, "a factor on the number of messages in each run")
	media := flag.String("media", strings.Join(allMedia, ","), "the media to measure")
	parts := flag.String("parts", strings.Join(allParts, ","), "the tables to make")
	names := flag.String("cases", "", "make one table instead, of some of "+strings.Join(caseNames(), ","))
	if err := harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "scale"); err != nil {
		return err
	}
	o.media = harness.Must(harness.Choose("medium", *media, allMedia))
	if *names != "" {
		return o.compare(harness.Must(chooseCases(*names)))
	}
	for _, part := range harness.Must(harness.Choose("part", *parts, allParts)) {
		fmt.Printf("\n## %s\n\n", part)
		if err := o.measurePart(part); err != nil {
			return err
		}
	}
	return nil
}

func (o options) measurePart(part string) error {
	switch part {
	case "headline":
		return o.compare(headline)
	case "rotating":
		return o.compare(rotating)
	case "sizes":
		return o.compareSizes()
	}
	cmd := exec.Command("go", "run", "./bench/programs", "-media", strings.Join(o.media, ","))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (o options) compare(cases []benchCase) error {
	rows := rowsOf(o.media, cases)
	if err := o.fill(rows, o.rounds, o.scale); err != nil {
		return err
	}
	_, err := fmt.Print(table(rows))
	return err
}

func (o options) compareSizes() error {
	rows := rowsOf(o.media, sweep())
	if err := o.fill(rows, o.rounds, o.scale); err != nil {
		return err
	}
	_, err := fmt.Print(sizeTable(rows))
	for _, medium := range o.media {
		err = errors.Join(err, os.WriteFile(filepath.Join(o.charts, medium+".svg"), sizeChart(rows, medium).SVG(), 0o666))
	}
	return err
}
