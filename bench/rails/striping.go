package main

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/bench/internal/plain"
	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// striping compares Weft on rails of these rates, in Mbit/s, with their sum and
// with a plain TCP stream on each. Headers count against the shaped rate.
func striping(what string, targetPercent int, rates ...int) func(*runner) []row {
	return func(t *runner) []row {
		network, shaped := lab.NewNetwork(t), 0.0
		for rail, rate := range rates {
			network.Add(rail, fmt.Sprint(rate, "mbit"), lab.Direct)
			shaped += float64(rate)
		}
		a, b := t.connect(network.A, network.B, len(rates))

		var weft, sockets []float64
		for range t.eachRound() {
			sockets = append(sockets, plain.Rate(a, b, len(rates), len(rates), t.span))
			weft = append(weft, t.weftRate(a, b))
		}
		rate := stats.Median(weft)
		return []row{{what, fmt.Sprintf("at least %d%% of the sum", targetPercent), fmt.Sprintf(
			"%.0f Mbit/s: %.1f%% of the shaped %.0f, %.1f%% of plain TCP's %.0f",
			rate, 100*rate/shaped, shaped, 100*rate/stats.Median(sockets), stats.Median(sockets))}}
	}
}

func (t *runner) weftRate(a, b *lab.Process) float64 {
	stream := startWarm(a, b)
	before := stream.Received()
	time.Sleep(t.span)
	after := stream.Received()
	t.finish(stream)
	return plain.Megabits(after.Bytes-before.Bytes, after.Elapsed-before.Elapsed)
}
