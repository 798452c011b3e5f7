package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

var drainRules = []rule{
	{"drain/finishes", "An endpoint that drains tells its peers, takes no others, and works until they close.", checkDrain},
}

var (
	endpointDrain = remote(func(e handle[*localEndpoint], ctx context.Context) error { return e.local().Drain(ctx) })
	awaitDraining = remote(func(p peer) { p.t.await("word of the drain", p.local().Draining()) })
)

func checkDrain(t *testCase) {
	client, server := t.pair()
	pending := client.post(1, 1, large)
	err := endpointDrain(server.handle, t.ended())
	t.is(err, context.Canceled, "Drain with a peer left")
	t.explains(err, "1 peers are still connected", "Drain with a peer left")
	awaitDraining(client.peer)
	t.is(errOf(t.open().Connect(t.ctx, server.Addr())), fabric.ErrPeerClosed, "a new peer's Connect")

	server.recv(1, 1, large)
	t.waitAll(pending)
	t.deliver(server, client, 2, large)

	// It can still call others, and does not wait for those.
	caller := server.with(peer{})
	t.deliver(caller, caller.connectTo(t.open()), 3, small)
	t.together(2, func(i int) {
		if i == 0 {
			t.ok(endpointDrain(server.handle, t.ctx), "Drain")
		} else {
			t.ok(client.peer.Close(), "Close")
		}
	})
	t.is(errOf(server.Accept(t.ctx)), fabric.ErrClosed, "Accept after Drain")
}
