package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/cli/bench"
)

// measureCases returns a row for each case on each medium, with its figures.
func (o options) measureCases(cases []benchCase) []row {
	rows := rowsOf(o.media, cases)
	for round := range o.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, o.rounds)
		for _, r := range rows {
			for who, figure := range o.steadyRound(r, round) {
				r.figures[who] = append(r.figures[who], figure)
			}
		}
	}
	return rows
}

// A virtual machine's host may move its cores together or apart, which changes every
// figure. A round in which a bare ring's latency changes by maxDrift is begun again.
const maxDrift, maxTries = 1.6, 4

func (o options) steadyRound(r row, round int) map[contender]float64 {
	entered, figures := r.contenders(), map[contender]float64{}
	for first, tries := o.coreDistance(), 1; len(figures) < len(entered); {
		who := entered[(round+len(figures))%len(entered)] // nobody always goes first
		figures[who] = o.measure(who, r, r.messages(who, o.scale))
		if now := o.coreDistance(); max(now/first, first/now) > maxDrift && tries < maxTries {
			first, tries = now, tries+1
			clear(figures)
		}
	}
	return figures
}

func (o options) coreDistance() float64 {
	return o.measure(floor, row{benchCase: headline[0], medium: "shm"}, 3000)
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
