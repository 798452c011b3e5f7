package fabrictest

import (
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// Promise 7: an endpoint costs the program little.
var resourceRules = []rule{
	{"guest/goroutines", "Any number of goroutines may share an endpoint.", checkGoroutines},
	{"guest/background", "Progress goes on while the program makes no call.", checkBackground},
	{"guest/sleeps", "Waiting spins briefly, then sleeps.", onPair(checkSleeps)},
	{"guest/no-allocation", "Once warm, a message allocates nothing.", checkNoAllocation},
}

func checkGoroutines(t *testCase) {
	const pairs = 16
	a, b := t.open(), t.openFar()
	sizes := t.mixedSizes(30, large)
	t.together(2*pairs, func(i int) {
		tag, serves := fabric.Tag(i/2), i%2 == 0
		me := a.lazyPeer(b)
		if serves {
			me = b.lazyPeer(a)
		}
		for id, size := range sizes {
			if serves {
				me.recv(tag, i/2+id, size)
				me.send(tag, id, size)
			} else {
				me.send(tag, i/2+id, size)
				me.recv(tag, id, size)
			}
			if id%10 == 0 {
				me.flush()
				me.Peek(anything)
				me.peer.Paths()
			}
		}
	})
}

func checkBackground(t *testCase) {
	idle := t.openFar()
	busy := t.open().lazyPeer(idle)
	idle = idle.lazyPeer(busy)
	const size = 2 << 20

	// The idle side posts, and makes no further call until the end.
	receive := idle.expect(1, size)
	sends := []request{idle.post(2, 2, small), idle.post(2, 3, small), idle.post(2, 4, size)}
	busy.send(1, 1, size)
	busy.recv(2, 2, small)
	busy.recv(2, 3, small)
	busy.recv(2, 4, size)
	busy.send(3, 5, small)
	busy.flush()

	receive.requireMessage(1, 1, size)
	t.waitAll(sends...)
}

func checkSleeps(t *testCase, a, b *endpoint) {
	t.deliver(a, b, 1, large)
	received := t.spawn(func() { b.recv(1, 2, small) })
	polls := func() int64 { return countPolls(a.handle) + countPolls(b.handle) }
	// A spinning engine polls many times a microsecond. It might also be kept off
	// the processor for a whole window, hence several in a row.
	for quiet := 0; quiet < 3; {
		t.inTime("two idle endpoints to stop polling")
		before := polls()
		time.Sleep(15 * time.Millisecond)
		quiet++
		if polls()-before > 10 {
			quiet = 0
		}
	}
	a.send(1, 2, small)
	t.await("a sleeping receive to wake", received)
}
