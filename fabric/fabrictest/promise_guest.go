package fabrictest

import (
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// Promise 7: a quiet guest.
var guestRules = []rule{
	{"guest/goroutines", "Any number of goroutines may share an endpoint.", checkGoroutines},
	{"guest/background", "Progress goes on while the program makes no call.", checkBackground},
	{"guest/sleeps", "Waiting spins briefly, then sleeps.", checkSleeps},
	{"guest/no-allocation", "Once warm, a message allocates nothing.", checkNoAllocation},
}

func checkGoroutines(t *trial) {
	const pairs = 16
	a, b := t.open(), t.openFar()
	sizes := t.mixedSizes(30, large)
	t.together(2*pairs, func(i int) {
		tag, serves := fabric.Tag(i/2), i%2 == 0
		me := a.lazily(b)
		if serves {
			me = b.lazily(a)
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

func checkBackground(t *trial) {
	idle := t.openFar()
	busy := t.open().lazily(idle)
	idle = idle.lazily(busy)
	const size = 2 << 20

	// The idle side posts, and is not heard from again until all is over.
	receive := idle.expect(1, size)
	sends := []request{idle.post(2, 2, small), idle.post(2, 3, small), idle.post(2, 4, size)}
	busy.send(1, 1, size)
	busy.recv(2, 2, small)
	busy.recv(2, 3, small)
	busy.recv(2, 4, size)
	busy.send(3, 5, small)
	busy.flush()

	receive.gets(1, 1, size)
	t.waitAll(sends...)
}

func checkSleeps(t *trial) {
	a, b := t.pair()
	t.deliver(a, b, 1, large)
	received := t.spawn(func() { b.recv(1, 2, small) })
	polls := func() int64 { return countPolls.on(a.handle, none{}) + countPolls.on(b.handle, none{}) }
	// A spinning engine polls many times a microsecond. It might also be kept off
	// the processor for a whole window, hence several in a row.
	for quiet := 0; quiet < 3; {
		t.inTime("two idle endpoints to stop polling")
		before := polls()
		time.Sleep(15 * time.Millisecond)
		if quiet++; polls()-before > 10 {
			quiet = 0
		}
	}
	a.send(1, 2, small)
	t.await("a sleeping receive to wake", received)
}
