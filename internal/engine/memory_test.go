package engine

import (
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
)

func countLive(ops []weak.Pointer[op]) int {
	runtime.GC()
	return len(slices.DeleteFunc(slices.Clone(ops), func(o weak.Pointer[op]) bool { return o.Value() == nil }))
}

func TestAnEndedPeerKeepsNoneOfItsOperations(t *testing.T) {
	h := connectedSim(t, 1).hosts[0]
	var requests []Request
	var ops []weak.Pointer[op]
	for range 500 {
		requests = append(requests,
			h.peer.PostSendSync(0, 0, nil),
			h.peer.postTransfer(false, rma.Key{}, []rma.Segment{{Offset: 0, Buf: make([]byte, 8)}}),
			h.e.PostRecv(Selector{From: h.peer}, nil))
	}
	h.peer.end(errs.ErrPeerLost)
	for _, r := range requests {
		_, err := r.Wait(t.Context())
		require.ErrorIs(t, err, errs.ErrPeerLost)
		ops = append(ops, weak.Make(r.op))
	}
	h.e.flush()
	stale := requests[len(requests)-1]
	clear(requests)
	require.Equal(t, len(ops), countLive(ops), "they are kept for reuse")

	h.e.newPeer(address.Address{ID: provider.ID{9}}).end(errs.ErrClosed)
	assert.Equal(t, 1, countLive(ops), "only the one that the program holds")
	assert.Zero(t, h.peer.out.pending)
	assert.True(t, stale.Done())
}

func TestAnEndedPeerLeavesNoGrownRecords(t *testing.T) {
	d := connectedDuo(t, false)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	segments, before := make([]rma.Segment, 4096), heap()
	for range 100 {
		d.peers[0].postTransfer(true, rma.Key{}, segments).Notify(new(Queue), 0)
	}
	require.Greater(t, heap()-before, 10<<20)
	require.NoError(t, d.await(t, d.peers[0].closer.start()))
	assert.Less(t, heap()-before, 4<<20)
}
