package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/bench/internal/stats"
	"github.com/weft-fabric/weft/internal/cli/bench"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	// Many short runs in turn expose both pairs to the same noise.
	runsPerRound = 8
	tripsPerRun  = 5000
)

// latency compares a pair of processes that has two rails with one that has one.
func latency(t *runner) []row {
	first, second, err := bench.FirstCPUs()
	if err != nil || first == second {
		t.Fatalf("measuring latency needs two cores")
	}
	network := lab.NewNetwork(t, "max", "max")
	hostA, hostB := network.A.Under("taskset", "-c", strconv.Itoa(first)), network.B.Under("taskset", "-c", strconv.Itoa(second))
	const firstRail = "WEFT_RAILS=rail0"
	oneA, oneB := t.connect(hostA.With(firstRail), hostB.With(firstRail), 1)
	twoA, twoB := t.connect(hostA, hostB, 2)

	var one, two []float64
	for range t.eachRound() {
		for range runsPerRound {
			one, two = append(one, oneWayMicros(oneA, oneB)), append(two, oneWayMicros(twoA, twoB))
			t.messages += 4 * tripsPerRun
		}
	}
	return []row{{"8-byte latency, two rails against one", "within 5%", fmt.Sprintf(
		"%.2f µs against %.2f µs: %+.1f%%", stats.Median(two), stats.Median(one), 100*(stats.Median(two)/stats.Median(one)-1))}}
}

func oneWayMicros(a, b *lab.Process) float64 {
	echoing := echo.Start(b, a.Token)
	roundTrip := ping.Run(a, b.Token)
	echoing.Wait()
	return float64(roundTrip) / 2 / float64(time.Microsecond)
}

// ping returns the median time of a round trip.
var ping = lab.NewRole("ping", func(ctx context.Context, r *lab.Rank, token string) (time.Duration, error) {
	peer, buf := r.Peer(token), make([]byte, 8)
	trips := make([]time.Duration, tripsPerRun)
	for n := range trips {
		message, start := lab.Payload(n, len(buf)), time.Now()
		if err := peer.Send(ctx, 0, message); err != nil {
			return 0, err
		}
		status, err := peer.Recv(ctx, 0, buf)
		trips[n] = time.Since(start)
		if err == nil {
			err = lab.CheckPayload(buf[:status.Len], n, len(buf))
		}
		if err != nil {
			return 0, err
		}
	}
	return stats.Median(trips), nil
})

var echo = lab.NewTask("echo", func(ctx context.Context, r *lab.Rank, token string) error {
	peer, buf := r.Peer(token), make([]byte, 8)
	for range tripsPerRun {
		status, err := peer.Recv(ctx, 0, buf)
		if err == nil {
			err = peer.Send(ctx, 0, buf[:status.Len])
		}
		if err != nil {
			return err
		}
	}
	return nil
})
