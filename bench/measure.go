package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/cli/bench"
)

// A placement is how far apart the two cores are. A virtual machine's host may change it at any time.
type placement string

const (
	near placement = "near" // they share a cache
	far  placement = "far"
)

var placements = []placement{near, far}

// maxTries bounds how often a round is begun because the cores have moved.
const maxTries = 4

// measureCases returns a row for each case, medium and placement that had a round.
func (o options) measureCases(cases []benchCase) []row {
	var rows []row
	for _, r := range rowsOf(o.media, cases) {
		rows = append(rows, r, row{r.benchCase, r.medium, far, map[contender][]float64{}})
	}
	for round := range o.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, o.rounds)
		for both := range slices.Chunk(rows, len(placements)) {
			figures, cores := o.steadyRound(both[0], round)
			r := both[slices.Index(placements, cores)]
			for who, figure := range figures {
				r.figures[who] = append(r.figures[who], figure)
			}
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return r.rounds() == 0 })
}

// steadyRound returns a figure for each contender, or none if the cores kept moving.
func (o options) steadyRound(r row, round int) (map[contender]float64, placement) {
	entered, figures, cores := r.contenders(), map[contender]float64{}, o.placement()
	for tries := 1; len(figures) < len(entered) && tries <= maxTries; {
		who := entered[(round+len(figures))%len(entered)] // nobody always goes first
		figures[who] = o.measure(who, r, r.messages(who, o.scale))
		if now := o.placement(); now != cores {
			cores, tries = now, tries+1
			clear(figures)
		}
	}
	return figures, cores
}

func (o options) placement() placement {
	if o.measure(floor, row{benchCase: headline[0], medium: "shm"}, 3000) > o.farAbove {
		return far
	}
	return near
}

// measure returns microseconds for a latency, and otherwise messages a second.
func (o options) measure(who contender, r row, messages int) float64 {
	size, count := strconv.Itoa(r.size), strconv.Itoa(messages)
	cmd, rotate := exec.Command(o.peer, string(who), r.medium, r.test, size, count), "rotate"
	if who == weft {
		inFlight := strconv.Itoa(min(window, messages))
		cmd, rotate = exec.Command(o.weft, "bench", r.test, "--pin", "--json", "--size", size, "--iters", count, "--window", inFlight), "--rotate"
		cmd.Env = append(os.Environ(), "FI_PROVIDER="+r.medium, "FI_TCP_IFACE=lo")
	}
	if r.rotate {
		cmd.Args = append(cmd.Args, rotate)
	}
	output := harness.Output(cmd)
	if who != weft {
		return harness.Figure(output)
	}
	var report struct{ Results []bench.Result }
	harness.Check(json.Unmarshal([]byte(output), &report))
	if r.metric == latency {
		return report.Results[0].Latency
	}
	return report.Results[0].Rate
}
