package fabrictest

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// A call to a remote function allocates, so each side of these rules is one such
// function, which counts the allocations of its own process.

func raceDetectorOn() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func (t *testCase) needNoAllocation() {
	switch {
	case t.mayAllocate:
		t.skipf("the provider may allocate")
	case raceDetectorOn():
		t.skipf("the race detector allocates")
	}
}

func checkNoAllocation(t *testCase) {
	t.needNoAllocation()
	a, b := t.pair()
	for _, size := range []int{8, min(a.eagerLimit(), 4096), large} {
		t.together(2, func(i int) { repeatMessages([]peer{a.peer, b.peer}[i], size, i == 0) })
	}
}

// repeatMessages is one side of a ping-pong, which the first side starts.
var repeatMessages = remote(func(p peer, size int, first bool) {
	t, peer := p.t, p.local()
	buf := payload(1, size)
	t.requireNoAllocs(peer, size, func() {
		if first {
			t.ok(peer.Send(t.ctx, 1, buf), "Send")
			t.ok(errOf(peer.Recv(t.ctx, 1, buf)), "Recv")
		} else {
			t.ok(errOf(peer.PostRecv(1, buf).Wait(t.ctx)), "a posted receive")
			t.ok(errOf(peer.PostSend(1, buf).Wait(t.ctx)), "a posted send")
		}
	})
})

func checkAccessAllocation(t *testCase) {
	t.needNoAllocation()
	x := t.openRegion(large)
	postDiscard(x.owner.space, match{Tag: 1})
	for _, size := range []int{8, large} {
		t.together(2, func(i int) { repeatAccesses([]peer{x.user.peer, x.owner.peer}[i], x.key, size, i == 0) })
	}
}

// repeatAccesses makes accesses from the first side, while both sides count.
var repeatAccesses = remote(func(p peer, key fabric.Key, size int, first bool) {
	t, peer := p.t, p.local()
	buf := make([]byte, size)
	batch := []fabric.Segment{segment(0, buf[:4]), segment(4, buf[4:])}
	sum := fabric.Atomic[float32]{Operands: make([]float32, 2), Old: make([]float32, 2)}
	t.requireNoAllocs(peer, size, func() {
		if !first {
			return // the owner takes no part
		}
		t.ok(peer.Read(t.ctx, key, 0, buf), "Read")
		t.ok(peer.Write(t.ctx, key, 0, buf), "Write")
		t.ok(errOf(peer.PostRead(key, batch...).Wait(t.ctx)), "a posted read")
		t.ok(errOf(peer.PostWrite(key, batch...).Wait(t.ctx)), "a posted write")
		t.ok(errOf(peer.FetchAdd(t.ctx, key, 0, 0)), "FetchAdd")
		t.ok(errOf(peer.PostFetchAdd(key, 0, 0).Wait(t.ctx)), "a posted atomic")
		t.ok(errOf(fabric.PostAtomic(peer, key, sum).Wait(t.ctx)), "PostAtomic")
		t.ok(errOf(peer.PostWriteNotify(key, fabric.Envelope{Tag: 1}, batch...).Wait(t.ctx)), "a write that notifies")
	})
})

// requireNoAllocs repeats an exchange in rounds until each side has had a clean one. The
// first rounds warm the pools, and the runtime allocates now and then.
func (t *testCase) requireNoAllocs(peer *fabric.Peer, size int, exchange func()) {
	const exchanges, rounds, resultTag = 100, 10, 2
	yes := []byte{1}
	heard := make([]byte, len(yes))
	both := func(ours bool) bool {
		said := yes[:0]
		if ours {
			said = yes
		}
		t.ok(peer.Send(t.ctx, resultTag, said), "ending a round")
		theirs, err := peer.Recv(t.ctx, resultTag, heard)
		t.ok(err, "ending a round")
		return ours && theirs.Len > 0
	}
	warmScheduler()
	least := ^uint64(0)
	for round := 0; !both(least <= exchanges/20) && round < rounds; round++ {
		least = min(least, allocationsOf(func() {
			for range exchanges {
				exchange()
			}
			both(true) // so that a side with no part counts for as long as the other
		}))
	}
	t.require(least <= exchanges/20, "%d exchanges of %d bytes made %d allocations", exchanges, size, least)
}

// warmScheduler fills the runtime's caches of the records that blocked goroutines need. Each
// processor has one, and a goroutine that wakes on another takes its record there.
func warmScheduler() {
	const cached = 128
	var started, ended sync.WaitGroup
	release := make(chan struct{})
	for range 2 * cached * runtime.GOMAXPROCS(0) {
		started.Add(1)
		ended.Go(func() {
			started.Done()
			<-release
		})
	}
	started.Wait()
	close(release)
	ended.Wait()
}

func allocationsOf(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs
}
