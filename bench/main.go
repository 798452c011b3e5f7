// Bench measures Weft beside libfabric, UCX and the floor, and prints Markdown
// tables of medians. The floor is a bare ring for shm and a bare socket for tcp.
//
// Run it with make bench, which builds what it needs. The contenders take turns
// within every round, so that a change in the machine's load reaches them all.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weft-fabric/weft/bench/internal/harness"
)

var allParts = []string{"headline", "rotating", "sizes", "programs", "net", "hosts", "mpi", "nccl"} // the last three need root

type options struct {
	weft, peer string // the commands that take the figures
	media      []string
	rounds     int
	scale      float64
	farAbove   float64
	charts     string
}

func main() {
	var o options
	flag.StringVar(&o.weft, "weft", "bin/weft", "the weft `command`")
	flag.StringVar(&o.peer, "peer", "bench/peers/peer", "the `script` that runs the others")
	flag.StringVar(&o.charts, "charts", "bin", "the `directory` for the charts by size")
	flag.IntVar(&o.rounds, "rounds", 5, "how many times to take each figure")
	flag.Float64Var(&o.scale, "scale", 0.2, "a factor on the number of messages in each run")
	flag.Float64Var(&o.farAbove, "far", 0.16, "the bare ring's latency, in `microseconds`, above which the cores count as far apart")
	media := flag.String("media", strings.Join(allMedia, ","), "the media to measure")
	parts := flag.String("parts", strings.Join(allParts, ","), "the tables to make")
	names := flag.String("cases", "", "make one table instead, of some of "+strings.Join(caseNames(), ","))
	harness.Check(harness.Parse(flag.CommandLine, os.Args[1:], "rounds", "scale"))
	o.media = harness.Must(harness.Choose("medium", *media, allMedia))
	if *names != "" {
		fmt.Print(table(o.measureCases(harness.Must(chooseCases(*names)))))
		return
	}
	for _, part := range harness.Must(harness.Choose("part", *parts, allParts)) {
		fmt.Printf("\n## %s\n\n", part)
		o.measurePart(part)
	}
}

func (o options) measurePart(part string) {
	switch part {
	case "headline":
		fmt.Print(table(o.measureCases(headline)))
	case "rotating":
		fmt.Print(table(o.measureCases(rotating)))
	case "sizes":
		rows := o.measureCases(sweep())
		fmt.Print(sizeTable(rows))
		for _, medium := range o.media {
			harness.Check(os.WriteFile(filepath.Join(o.charts, medium+".svg"), sizeChart(rows, medium).SVG(), 0o666))
		}
	case "programs":
		goRun("./bench/programs", "-media", strings.Join(o.media, ","))
	default:
		goRun("./bench/" + part)
	}
}

func goRun(args ...string) {
	cmd := exec.Command("go", append([]string{"run"}, args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	harness.Check(cmd.Run())
}
