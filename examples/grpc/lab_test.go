//go:build lab

package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// conversing keeps one gRPC stream busy until it is cancelled, and then ends it
// in good order. gRPC cannot move a stream to another connection, so any break in
// the one beneath it is an error.
var conversing = lab.NewRole("converse", func(ctx context.Context, r *lab.Rank, token string) (int, error) {
	conn, err := clientOf(r.Endpoint(), token)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return converse(context.WithoutCancel(ctx), pb.NewTestServiceClient(conn), func(sent int) bool {
		if sent == 1 {
			r.Step()
		}
		return ctx.Err() == nil
	})
})

func TestAStreamOutlivesTheRailThatCarriesIt(t *testing.T) {
	t.Chdir("../..") // the lab's scripts are in Weft's own module

	// A fault may return a check that it fired, beyond the failover that both must cause.
	for name, breakRail := range map[string]func(t *testing.T, n *lab.Network, rail int) func(){
		"link down": func(_ *testing.T, n *lab.Network, rail int) func() {
			n.Down(rail, n.A)
			return func() {}
		},
		"silence": func(t *testing.T, n *lab.Network, rail int) func() {
			n.Drop(rail, n.A, n.B)
			return func() { assert.Positive(t, n.Pass(rail), "packets lost") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			network := lab.NewNetwork(t, "1gbit", "1gbit")
			client, server := network.A.Start(), startServer(network.B)
			require.NoError(t, client.Connect(server))
			lab.Await(t, "both rails", func() bool { return len(client.ActivePaths(server)) == 2 })
			call := conversing.Start(client, server.Token)
			call.AwaitStep()

			carrying := awaitTraffic(t, network, 0, 1)
			checkFault := breakRail(t, network, carrying)
			lab.Await(t, "a failover", func() bool { return failovers(client.Paths(server), carrying) > 0 })
			awaitTraffic(t, network, 1-carrying)

			call.Cancel()
			assert.Greater(t, call.Wait(), len(sizes), "payloads echoed whole and in order")
			checkFault()
		})
	}
}

// awaitTraffic returns the first of these rails on which, by the kernel's count,
// the client sends far more than probes and acknowledgements could explain.
func awaitTraffic(t *testing.T, network *lab.Network, rails ...int) (carrying int) {
	t.Helper()
	const enough = 8 << 20
	before := map[int]int64{}
	for _, rail := range rails {
		before[rail] = network.Sent(rail, network.A)
	}
	lab.Await(t, "the stream's traffic", func() bool {
		for _, carrying = range rails {
			if network.Sent(carrying, network.A)-before[carrying] > enough {
				return true
			}
		}
		return false
	})
	return carrying
}

func failovers(paths []lab.Path, rail int) (count int) {
	for _, path := range paths {
		if path.Device == lab.Device(rail) {
			count += path.Failovers
		}
	}
	return count
}
