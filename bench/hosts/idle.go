package main

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	// Each endpoint takes several descriptors, so one process cannot hold them all.
	peersPerProcess = 500

	idleSettling = 3 * time.Second
	idleSpan     = 10 * time.Second // long enough to hold several heartbeats
)

// idle takes one long measurement, whatever the number of rounds.
func idle(t *runner) {
	network := lab.NewNetwork(t, "max")
	server := t.open(t.spawn(network.B, thisProgram), "server")
	for left := t.peers; left > 0; left -= peersPerProcess {
		connectPeers.Run(t.spawn(network.A, thisProgram), peerGroup{server.Token, min(left, peersPerProcess)})
	}
	t.sleep(idleSettling + t.warmup)
	compare(1, []string{"% of a core"}, contender{fmt.Sprint(t.peers, " peers"), false, func() []float64 {
		before := server.Usage()
		t.sleep(max(idleSpan, t.span()))
		after := server.Usage()
		live := countPeers.Run(server, lab.None{})
		if live != t.peers {
			t.Fatalf("%d of %d peers are left", live, t.peers)
		}
		return []float64{100 * (after.CPU - before.CPU).Seconds() / after.At.Sub(before.At).Seconds()}
	}})
}

type peerGroup struct {
	Token string
	Count int
}

// connectPeers leaves its endpoints open until the process ends.
var connectPeers = lab.NewTask("connect peers", func(ctx context.Context, _ *lab.Rank, group peerGroup) error {
	addr, err := fabric.ParseAddr(group.Token)
	if err != nil {
		return err
	}
	for range group.Count {
		endpoint, err := fabric.Open(fabric.Config{Provider: "tcp"})
		if err == nil {
			_, err = endpoint.Connect(ctx, addr)
		}
		if err != nil {
			return err
		}
	}
	return nil
})

var countPeers = lab.NewRole("count peers", func(_ context.Context, r *lab.Rank, _ lab.None) (int, error) {
	return len(r.Endpoint().Stats().Peers), nil
})
