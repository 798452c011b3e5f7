package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A fault breaks a rail and returns its mend.
type fault func(t *runner, network *lab.Network, rail int) (mend func())

func linkDown(_ *runner, network *lab.Network, rail int) func() {
	network.Down(rail, network.A)
	return func() { network.Up(rail) }
}

func silentLoss(t *runner, network *lab.Network, rail int) func() {
	network.Drop(rail, network.A, network.B)
	return func() {
		if network.Pass(rail) == 0 {
			t.Fatalf("rail %d lost no packet", rail)
		}
	}
}

// outage is long enough for a path to be given up, so that mending must redial.
const outage = 2 * time.Second

// failover breaks each of two rails in turn under a stream. A stall is the time
// between two messages at the receiver, so it includes one message's 4 ms.
func failover(what string, target time.Duration, breakRail fault) func(*runner) []row {
	return func(t *runner) []row {
		network := lab.NewNetwork(t, "2gbit", "2gbit")
		a, b := t.connect(network.A, network.B, 2)

		var stalls, returns []time.Duration
		for round := range t.eachRound() {
			rail := round % 2
			stream := startWarm(a, b)
			mend := breakRail(t, network, rail)
			// Outages differ, or each mend would come at the same point between two redials.
			time.Sleep(outage + time.Second*time.Duration(round)/time.Duration(t.rounds))
			stalls = append(stalls, stream.Advance(mib))

			before, mended := receivedOn(b, a, rail), time.Now()
			mend()
			lab.Await(t, "the mended rail carries payload", func() bool { return receivedOn(b, a, rail) > before+mib })
			returns = append(returns, time.Since(mended))
			t.finish(stream)
			t.awaitRails(a, b, 2)
		}
		return []row{
			{"longest stall, " + what, fmt.Sprintf("%d ms", target.Milliseconds()), medianAndWorst(stalls)},
			{"a mended rail carries traffic, after " + what, "within 3 s", medianAndWorst(returns)},
		}
	}
}

func receivedOn(p, from *lab.Process, rail int) (bytes uint64) {
	for _, path := range p.Paths(from) {
		if path.Device == lab.Device(rail) {
			bytes += path.BytesReceived
		}
	}
	return bytes
}

func medianAndWorst(samples []time.Duration) string {
	return fmt.Sprintf("%d ms (worst %d ms)", stats.Median(samples).Milliseconds(), slices.Max(samples).Milliseconds())
}
