package fabrictest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// Promise 3: a peer's end ends its operations. Promise 4: Close delivers.
var lifetimeRules = []rule{
	{"peer/closed", "A peer that closes gives ErrPeerClosed, after what had arrived is read.", checkPeerClosed},
	{"peer/lost", "A peer that dies gives ErrPeerLost, after what had arrived is read.", checkPeerLost},
	{"peer/stopped", "A peer that is only stopped is not lost.", checkPeerStopped},
	{"close/delivers", "Close delivers what was sent, with no barrier first.", checkCloseDelivers},
	{"close/reports", "Close reports what it could not deliver.", checkCloseReports},
	{"close/crossing", "Two peers that close at once both finish, even with sends that nobody wants.", checkCloseCrossing},
	{"close/ends-calls", "Close ends every pending call with ErrClosed, and fails later ones.", onPair(checkCloseEndsCalls)},
	{"close/frees", "Close frees every goroutine, descriptor and mapping.", checkCloseFrees},
}

// survives checks what a sees when b ends, for which the error is want.
func (t *testCase) survives(want error, end func(b *endpoint), settings ...setting) {
	a, b := t.pair(settings...)
	c := t.openFar(settings...)
	fromC := c.connectTo(a)

	wildcard := fromC.expectMatch(match{Tag: 9}, small)
	var pending []request
	for range 100 {
		pending = append(pending, a.PostRecv(match{From: a.peer, Tag: 2}, nil), a.PostSendSync(a.peer, 3, nil), a.PostSend(a.peer, 3, noiseFor(0, large)))
	}
	b.send(1, 1, small)
	b.send(1, 2, small)
	b.flush()
	end(b)

	a.peer.awaitEnd("Done")
	t.is(a.peer.Err(), want, "Err")
	for _, r := range pending {
		_, err := r.Wait(t.ctx)
		t.is(err, want, "a pending operation")
		opErr, ok := errors.AsType[*fabric.OpError](err)
		t.require(ok && opErr.Op != "" && opErr.Peer == peerName(a.peer), "the error does not name the operation and the peer: %#v", err)
	}
	a.recv(1, 1, small)
	a.recv(1, 2, small)
	t.waitFor(a.expect(1, small).request, want, "a later receive")
	t.is(a.Send(t.ctx, a.peer, 1, nil), want, "a later send")

	c.send(9, 3, small)
	wildcard.requireMessage(9, 3, small)
	t.deliver(fromC, c, 4, large)
}

func checkPeerClosed(t *testCase) {
	t.subtest("its endpoint", func(t *testCase) {
		t.survives(fabric.ErrPeerClosed, func(b *endpoint) { t.ok(b.Close(), "Close") })
	})
	t.subtest("only the peer", func(t *testCase) {
		t.survives(fabric.ErrPeerClosed, func(b *endpoint) {
			t.ok(b.peer.Close(), "Peer.Close")
			t.is(b.Send(t.ctx, b.peer, 1, nil), fabric.ErrClosed, "a send after Peer.Close")
		})
	})
}

func checkPeerLost(t *testCase) {
	faulty := NewFaulty(t.provider)
	faulty.allowLossless = true
	t.survives(fabric.ErrPeerLost, func(b *endpoint) {
		faulty.crash(1)
		_ = b.Close() // only stops the listener, since no goodbye gets out
	}, over(faulty), lossTimeout)
}

func checkPeerStopped(t *testCase) {
	const timeout = 500 * time.Millisecond
	a, b := t.pair(peerTimeout(timeout))
	sizes := t.mixedSizes(300, large)
	var sends []request
	b.whileStopped(func() {
		for id, size := range sizes {
			sends = append(sends, a.post(1, id, size))
		}
		pause, cancel := context.WithTimeout(t.ctx, timeout*3/2)
		defer cancel()
		if peerEnds(a.peer, pause) {
			t.failf("the peer was given up: %v", a.peer.Err())
		}
	})
	recvSeries(b.space, b.peer, seriesOf(1, sizes), streamWindow)
	t.waitAll(sends...)
	t.roundTrip(a, b)
}

func checkCloseDelivers(t *testCase) {
	t.subtest("before connecting", func(t *testCase) {
		b := t.openFar()
		a := t.open().lazyPeer(b)
		a.post(1, 1, small)
		t.ok(a.Close(), "Close")
		b.peer = b.awaitMessage(1).From
		b.recv(1, 1, small)
	})
	t.subtest("with no receives posted", func(t *testCase) {
		a, b := t.pair()
		const n = 2000
		size := min(a.eagerLimit(), 2000)
		for id := range n {
			a.post(1, id, size)
		}
		t.ok(a.Close(), "Close")
		recvSeries(b.space, b.peer, seriesOf(1, slices.Repeat([]int{size}, n)), streamWindow)
		t.waitFor(b.expect(1, small).request, fabric.ErrPeerClosed, "one more receive")
	})
	t.subtest("with large sends pending", func(t *testCase) {
		a, b := t.pair()
		sends := []request{a.post(1, 1, 3<<20), a.post(1, 2, large), a.PostSendSync(a.peer, 1, nil)}
		closed := t.spawn(func() { t.ok(a.Close(), "Close") })
		b.recv(1, 1, 3<<20)
		b.recv(1, 2, large)
		b.recv(1, 0, 0)
		t.await("Close", closed)
		t.waitAll(sends...)
	})
}

func checkCloseReports(t *testCase) {
	a, b := t.pair(linger(20 * time.Millisecond))
	unwanted := a.post(1, 1, large)
	a.send(2, 2, small)
	t.require(a.Close() != nil, "Close hid a send that found no receive")
	_, err := unwanted.Wait(t.ctx)
	t.inTime("the undelivered send to end")
	t.require(err != nil, "a send that found no receive succeeded")
	b.recv(2, 2, small)
	t.waitFor(b.expect(1, large).request, fabric.ErrPeerClosed, "receiving the undelivered message")
	t.ok(a.Close(), "a second Close")
}

func checkCloseCrossing(t *testCase) {
	for round := range 10 {
		t.subtest("", func(t *testCase) {
			a, b := t.pair()
			endpoints := []*endpoint{a, b}
			t.together(2, func(i int) {
				if round%2 == 0 {
					endpoints[i].send(1, i, small)
					endpoints[i].recv(1, 1-i, small)
					t.ok(endpoints[i].Close(), "Close")
					return
				}
				unwanted := endpoints[i].post(1, i, large)
				_ = endpoints[i].Close() // the send may have been refused before this
				_, err := unwanted.Wait(t.ctx)
				t.inTime("both sides to close")
				t.require(err != nil, "a send that found no receive succeeded")
			})
		})
	}
}

func checkCloseEndsCalls(t *testCase, a, b *endpoint) {
	calls := map[string]func() error{
		"Recv":      func() error { _, err := a.Recv(t.ctx, anything, nil); return err },
		"Peer.Recv": func() error { _, err := a.Recv(t.ctx, match{From: a.peer, Tag: 1}, nil); return err },
		"Claim":     func() error { _, err := a.Claim(t.ctx, anything); return err },
		"Accept":    func() error { _, err := a.Accept(t.ctx); return err },
	}
	for name, call := range calls {
		t.spawn(func() { t.is(call(), fabric.ErrClosed, "a pending "+name) })
	}
	posted := a.expect(1, small)
	t.roundTrip(a, b)
	t.together(3, func(int) { t.ok(a.Close(), "Close") })
	t.waitFor(posted.request, fabric.ErrClosed, "a posted receive")
	t.is(a.peer.Err(), fabric.ErrClosed, "Err")

	for name, call := range calls {
		t.is(call(), fabric.ErrClosed, "a later "+name)
	}
	t.is(a.Send(t.ctx, a.peer, 1, nil), fabric.ErrClosed, "a later Send")
	t.waitFor(a.post(1, 1, large), fabric.ErrClosed, "a later PostSend")
	t.is(errOf(a.Connect(t.ctx, b.Addr())), fabric.ErrClosed, "a later Connect")
}

func checkCloseFrees(t *testCase) {
	t.requireNoLeaks(func(t *testCase) {
		// The last peer may close before the first dial reaches it.
		a, b := t.pair(linger(time.Millisecond), lossTimeout)
		t.stream(a, b, 1, t.mixedSizes(50, 1<<20))
		a.local().WatchPaths(t.ctx)
		a.expect(2, large)
		a.post(3, 1, large)
		b.send(4, 1, small)
		a.lazyPeer(t.openFar()).post(1, 1, small)
	})
}
