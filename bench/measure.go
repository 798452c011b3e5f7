package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/weft-fabric/weft/internal/cli/bench"
)

// programs are the commands that take the figures.
type programs struct{ weft, peer string }

// fill takes every row's figures.
func (p programs) fill(rows []row, rounds int, scale float64) error {
	for round := range rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, rounds)
		for _, r := range rows {
			figures, err := p.steadyRound(r, round, scale)
			if err != nil {
				return fmt.Errorf("%s %s %s: %w", r.medium, r.test, r.name, err)
			}
			for who, figure := range figures {
				r.figures[who] = append(r.figures[who], figure)
			}
		}
	}
	return nil
}

// A virtual machine's host may move its cores together or apart, which changes every
// figure. A round in which a bare ring's latency changes by maxDrift is begun again.
const maxDrift, maxTries = 1.6, 4

func (p programs) steadyRound(r row, round int, scale float64) (map[contender]float64, error) {
	entered, figures := r.contenders(), map[contender]float64{}
	first, err := p.coreDistance()
	for tries := 1; len(figures) < len(entered) && err == nil; {
		who := entered[(round+len(figures))%len(entered)] // nobody always goes first
		figures[who], err = p.measure(who, r, r.messages(who, scale))
		if err != nil {
			break
		}
		var now float64
		now, err = p.coreDistance()
		if max(now/first, first/now) > maxDrift && tries < maxTries {
			first, tries = now, tries+1
			clear(figures)
		}
	}
	return figures, err
}

func (p programs) coreDistance() (float64, error) {
	return p.measure(floor, row{benchCase: headline[0], medium: "shm"}, 3000)
}

// measure returns microseconds for a latency, and otherwise messages a second.
func (p programs) measure(who contender, r row, messages int) (float64, error) {
	size, count := strconv.Itoa(r.size), strconv.Itoa(messages)
	cmd, rotate := exec.Command(p.peer, string(who), r.medium, r.test, size, count), "rotate"
	if who == weft {
		inFlight := strconv.Itoa(min(window, messages))
		cmd, rotate = exec.Command(p.weft, "bench", r.test, "--pin", "--json", "--size", size, "--iters", count, "--window", inFlight), "--rotate"
		cmd.Env = append(os.Environ(), "FI_PROVIDER="+r.medium, "FI_TCP_IFACE=lo")
	}
	if r.rotate {
		cmd.Args = append(cmd.Args, rotate)
	}
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	switch {
	case err != nil:
		return 0, fmt.Errorf("%v: %w", cmd, err)
	case who == weft:
		return weftFigure(output, r.metric)
	default:
		return strconv.ParseFloat(string(bytes.TrimSpace(output)), 64)
	}
}

func weftFigure(output []byte, m metric) (float64, error) {
	var report struct{ Results []bench.Result }
	if err := json.Unmarshal(output, &report); err != nil || len(report.Results) != 1 {
		return 0, fmt.Errorf("not one result: %q", output)
	}
	if m == latency {
		return report.Results[0].Latency, nil
	}
	return report.Results[0].Rate, nil
}
