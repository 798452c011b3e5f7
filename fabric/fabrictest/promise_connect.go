package fabrictest

import (
	"github.com/weft-fabric/weft/fabric"
)

var connectRules = []rule{
	{"connect/one-peer", "There is one live Peer for each remote endpoint, whichever side connected.", onPair(checkOnePeer)},
	{"connect/lazy", "A connection is made on first use, and Accept is optional.", checkLazy},
	{"connect/crossing", "Endpoints that send their first messages at once lose nothing.", checkCrossing},
	{"connect/closed-endpoint", "Connecting to an endpoint that has closed gives ErrPeerLost.", checkConnectClosed},
	{"connect/afresh", "Connecting after a peer has ended starts a new conversation.", onPair(checkReconnect)},
}

func checkOnePeer(t *testCase, a, b *endpoint) {
	again, err := a.Connect(t.ctx, t.parseAddr(b.Addr().Token()))
	t.ok(err, "a second Connect")
	t.require(again == a.peer && a.lazyPeer(b).peer == a.peer, "one endpoint has two Peers")
	back, err := b.Connect(t.ctx, b.peer.Addr())
	t.ok(err, "connecting back")
	t.require(back == b.peer, "connecting back made a second Peer")

	t.ok(a.peer.Err(), "Err of a live peer")
	paths := a.peer.Paths()
	t.require(len(paths) > 0 && paths[0].Provider == t.provider.Name(), "Paths gave %+v", paths)
}

func checkLazy(t *testCase) {
	b := t.openFar()
	a := t.open().lazyPeer(b)
	a.requireNoMessage() // makes progress, which would start any dial
	t.require(a.local().monitor.dials.Load() == 0, "a peer was connected before its first use")

	sends := []request{a.post(1, 1, large), a.post(1, 2, small)}
	b.peer = b.awaitMessage(1).From
	b.recv(1, 1, large)
	b.recv(1, 2, small)
	t.waitAll(sends...)
	t.deliver(b, a, 3, small)
}

func checkCrossing(t *testCase) {
	const rounds, size = 10, 4
	for range rounds {
		t.subtest("", func(t *testCase) {
			var all []*endpoint
			for range size / 2 {
				all = append(all, t.open(), t.openFar())
			}
			t.together(size, func(me int) {
				var sends []request
				for _, other := range all {
					to := all[me].lazyPeer(other)
					sends = append(sends, to.post(1, me, small), to.post(1, me+size, small))
				}
				for id, other := range all {
					from := all[me].lazyPeer(other)
					from.recv(1, id, small)
					from.recv(1, id+size, small)
				}
				t.waitAll(sends...)
			})
			t.together(size, func(me int) {
				all[me].requireNoMessage()
				t.ok(all[me].Close(), "Close")
			})
		})
	}
}

func checkConnectClosed(t *testCase) {
	a, b, c := t.open(lossTimeout), t.openFar(), t.openFar()
	t.ok(b.Close(), "Close")
	t.ok(c.Close(), "Close")
	lazy := a.PostSendSync(a.lazyPeer(c).peer, 1, nil)
	t.is(errOf(a.Connect(t.ctx, b.Addr())), fabric.ErrPeerLost, "Connect")
	t.waitFor(lazy, fabric.ErrPeerLost, "the first send to a lazy peer")
}

func checkReconnect(t *testCase, a, b *endpoint) {
	for round := range 4 {
		t.deliver(a, b, round, large)
		b.send(1, round, small) // never received
		b.flush()
		t.ok(a.peer.Close(), "Peer.Close")
		b.peer.awaitEnd("the other side to see the close")

		oldA, oldB := a.peer, b.peer
		if round%2 == 0 {
			a.peer, b.peer = t.connectEndpoints(a, b)
		} else {
			b.peer, a.peer = t.connectEndpoints(b, a)
		}
		t.require(a.peer != oldA && b.peer != oldB, "a Peer that had ended was used again")
		t.requireAllReceived(a, b)
		t.is(oldA.Err(), fabric.ErrClosed, "Err of the old Peer")
	}
}
