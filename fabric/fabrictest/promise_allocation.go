package fabrictest

import (
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// A call to a procedure may allocate, so each side of these rules is one procedure,
// which counts the allocations of its own process.

func raceDetectorOn() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func (t *trial) needNoAllocation() {
	switch {
	case t.mayAllocate:
		t.skipf("the provider may allocate")
	case raceDetectorOn():
		t.skipf("the race detector allocates")
	}
}

// A rally is one side's part in a series of volleys.
type rally struct {
	Size  int
	First bool       // this side starts each volley
	Key   fabric.Key // for accesses
}

func (t *trial) rally(play procedure[*fabric.Peer, rally, none], a, b *party, size int, key fabric.Key) {
	sides := []*party{a, b}
	t.together(len(sides), func(i int) { play.on(sides[i].peer.handle(), rally{size, i == 0, key}) })
}

func checkNoAllocation(t *trial) {
	t.needNoAllocation()
	a, b := t.pair()
	for _, size := range []int{8, min(a.eagerLimit(), 4096), large} {
		t.rally(volleyMessages, a, b, size, fabric.Key{})
	}
}

var volleyMessages = defineAction("volley.messages", func(c call, peer *fabric.Peer, r rally) {
	buf := payload(1, r.Size)
	c.allocatesNothing(peer, r.Size, func() {
		if r.First {
			c.ok(peer.Send(c.ctx, 1, buf), "Send")
			_, err := peer.Recv(c.ctx, 1, buf)
			c.ok(err, "Recv")
		} else {
			c.finish(peer.PostRecv(1, buf), "a posted receive")
			c.finish(peer.PostSend(1, buf), "a posted send")
		}
	})
})

func checkAccessAllocation(t *trial) {
	t.needNoAllocation()
	x := t.openTarget(large)
	for _, size := range []int{8, large} {
		t.rally(volleyAccesses, x.user, x.owner, size, x.Key())
	}
}

var volleyAccesses = defineAction("volley.accesses", func(c call, peer *fabric.Peer, r rally) {
	buf := make([]byte, r.Size)
	batch := []fabric.Segment{segment(0, buf[:4]), segment(4, buf[4:])}
	c.allocatesNothing(peer, r.Size, func() {
		if !r.First {
			return // the owner takes no part
		}
		c.ok(peer.Read(c.ctx, r.Key, 0, buf), "Read")
		c.ok(peer.Write(c.ctx, r.Key, 0, buf), "Write")
		c.finish(peer.PostRead(r.Key, batch...), "a posted read")
		c.finish(peer.PostWrite(r.Key, batch...), "a posted write")
		_, err := peer.FetchAdd(c.ctx, r.Key, 0, 0)
		c.ok(err, "FetchAdd")
	})
})

func (t *trial) finish(r fabric.Request, what string) {
	_, err := r.Wait(t.ctx)
	t.ok(err, what)
}

// allocatesNothing plays rounds of volleys until each side has had a clean one. The
// first rounds warm the pools, and the runtime allocates now and then.
func (t *trial) allocatesNothing(peer *fabric.Peer, size int, volley func()) {
	const volleys, rounds, verdictTag = 100, 10, 2
	yes := []byte{1}
	heard := make([]byte, len(yes))
	both := func(ours bool) bool {
		said := yes[:0]
		if ours {
			said = yes
		}
		t.ok(peer.Send(t.ctx, verdictTag, said), "ending a round")
		theirs, err := peer.Recv(t.ctx, verdictTag, heard)
		t.ok(err, "ending a round")
		return ours && theirs.Len > 0
	}
	least := ^uint64(0)
	for round := 0; !both(least <= volleys/20) && round < rounds; round++ {
		least = min(least, allocationsOf(func() {
			for range volleys {
				volley()
			}
			both(true) // so that a side with no part counts for as long as the other
		}))
	}
	t.require(least <= volleys/20, "%d volleys of %d bytes made %d allocations", volleys, size, least)
}

func allocationsOf(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.Mallocs - before.Mallocs
}
