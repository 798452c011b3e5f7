package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/bench/internal/plain"
	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/test/nccl"
)

// NCCL's default steps, in KiB: an eighth of a collective's buffer, and a chunk of a send between hosts.
const collectiveStep, pointToPointStep = 512, 128

// stream starts one, in which every byte is checked, and lets it get up to speed.
func (t *runner) stream(network *lab.Network, step int) (a, b *nccl.Rank) {
	a, b = t.driver.Start(t, network.A, network.B, fmt.Sprintf("stream 2 8 %d one-way", step<<10))
	b.Advance(1)
	t.sleep(time.Second) // flows are added while they help
	return a, b
}

// compare prints a row for each step, which takes turns with plain sockets.
func (t *runner) compare(network *lab.Network, rails, streams int, what, target string, shares func(weft, sockets float64) string) {
	source, sink := network.A.Spawn(), network.B.Spawn()
	measurements := []func() float64{func() float64 { return plain.Rate(source, sink, rails, streams, t.span) }}
	steps := []int{collectiveStep, pointToPointStep}
	for _, step := range steps {
		measurements = append(measurements, func() float64 {
			a, b := t.stream(network, step)
			before := b.Report()
			t.sleep(t.span)
			after := b.Report()
			nccl.Finish(a, b)
			return plain.Megabits(after.Bytes-before.Bytes, after.At-before.At)
		})
	}
	figures := stats.InTurn(t.rounds, measurements...)
	for i, step := range steps {
		weft := stats.Median(figures[i+1])
		printRow(fmt.Sprintf("%s, %d KiB", what, step), target, fmt.Sprintf("%.0f Mbit/s: %s", weft, shares(weft, stats.Median(figures[0]))))
	}
}

func unequal(t *runner) {
	const sum = 2500
	t.compare(lab.NewNetwork(t, "2000mbit", "500mbit"), 2, 2, "Rails of 4:1", "90% of their sum", func(weft, sockets float64) string {
		return fmt.Sprintf("%.1f%% of the shaped %d, %.1f%% of plain TCP's %.0f", 100*weft/sum, sum, 100*weft/sockets, sockets)
	})
}

func capped(t *runner) {
	network := lab.NewNetwork(t, "max")
	network.CapFlows(0, "200mbit")
	t.compare(network, 1, 16, "200 Mbit/s for each flow", "90% of 16 sockets", func(weft, sockets float64) string {
		return fmt.Sprintf("%.1f%% of their %.0f", 100*weft/sockets, sockets)
	})
}

func linkDown(t *runner) {
	t.stalls("link down", "50 ms", func(network *lab.Network, rail int) { network.Down(rail, network.A) }, (*lab.Network).Up)
}

func silentLoss(t *runner) {
	t.stalls("silent loss", "150 ms",
		func(network *lab.Network, rail int) { network.Drop(rail, network.A, network.B) },
		func(network *lab.Network, rail int) {
			if network.Pass(rail) == 0 {
				t.Fatalf("rail %d lost no packet", rail)
			}
		})
}

// stalls breaks each of two rails in turn. A stall is the longest time between two messages of one channel.
func (t *runner) stalls(what, target string, cut, mend func(*lab.Network, int)) {
	network := lab.NewNetwork(t, "2gbit", "2gbit")
	var stalls []time.Duration
	for round := range t.rounds {
		rail := round % 2
		before := network.Sent(rail, network.A)
		a, b := t.stream(network, collectiveStep)
		if network.Sent(rail, network.A) < before+1<<20 {
			t.Fatalf("rail %d carries no data", rail)
		}
		b.Report()
		cut(network, rail)
		t.sleep(time.Second)
		stalls = append(stalls, b.Advance(16<<20))
		mend(network, rail)
		nccl.Finish(a, b)
	}
	printRow("Longest stall, "+what, target, fmt.Sprintf("%d ms (worst %d ms)", stats.Median(stalls).Milliseconds(), slices.Max(stalls).Milliseconds()))
}
