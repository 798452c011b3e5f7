package rdmatest

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// CheckCost counts calls to C and allocations. The provider must open one device. If it grants
// credit, a poll may also post its receives and the grant.
func CheckCost(t *testing.T, p provider.Provider, grants bool) {
	a, b := Open(t, p, nil), Open(t, p, nil)
	from, to := a.Connect(b)
	head, body := new(provider.Head), make([]byte, a.Traits().MaxBody)
	sent := 0
	send := func(frames, size int) {
		for range frames {
			sent++
			a.Await("room", func() bool { return from.Send(head, body[:size]) }, b)
		}
		from.Flush()
	}
	arrived := func() bool { return to.Frames == sent }

	// The count is the whole process's, so the means are rounded down, as for allocations.
	const rounds = 40
	for _, batch := range []struct{ frames, size int }{{1, 8}, {200, 8}, {2, len(body)}} {
		var sending, polling, polls int64
		for range rounds {
			sending += callsToC(func() { send(batch.frames, batch.size) })
			a.Await("the batch", func() bool {
				a.Poll(true)
				polling, polls = polling+callsToC(func() { b.Poll(true) }), polls+1
				return arrived()
			})
			a.Poll(true)
		}
		assert.Positive(t, sending)
		assert.LessOrEqual(t, sending/rounds, int64(1), "calls to send %+v", batch)
		most := int64(1)
		if grants {
			most = 3
		}
		assert.Positive(t, polling)
		assert.LessOrEqual(t, polling/polls, most, "calls to poll for %+v, and to post the receives again", batch)
	}

	for _, size := range []int{8, len(body)} {
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			for range 100 {
				send(1, size)
				a.Await("a frame", arrived, b)
			}
		}), "allocations for 100 frames of %d bytes", size)
	}
}

func callsToC(do func()) int64 {
	before := runtime.NumCgoCall()
	do()
	return runtime.NumCgoCall() - before
}

// ConnectIdlePeers connects each peer to the hub and exchanges a frame with it. It
// returns how much the Go heap and stacks have grown, for each end of a connection.
func ConnectIdlePeers(t *testing.T, hub *Host, peers []*Host) (bytesPerEnd int) {
	before := memoryInUse()
	for _, peer := range peers {
		dialled, accepted := peer.Connect(hub)
		for _, e := range []*End{dialled, accepted} {
			require.True(t, e.Send(new(provider.Head), nil))
			e.Flush()
		}
		hub.Await("a frame each way", func() bool { return dialled.Frames == 1 && accepted.Frames == 1 }, peer)
	}
	return (memoryInUse() - before) / (2 * len(peers))
}

func memoryInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc + stats.StackInuse)
}
