package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/wire"
)

// A growth is a way for a peer to make us hold more with each frame.
type growth struct {
	reason string // for which it is ended
	within int    // steps
	begin  func(h *simHost) (step func(i int))
}

var growths = map[string]growth{
	"messages": {errOverspent.Error(), 4 << 20 / credit.Cost(1000), func(h *simHost) func(int) {
		return func(int) { h.inject(wire.Header{Kind: wire.Message}, simBytes[:1000]) }
	}},
	"announcements": {errOverspent.Error(), 4 << 20 / credit.Overhead, func(h *simHost) func(int) {
		return func(i int) {
			h.inject(wire.Header{Kind: wire.Announce}, wire.Offer{Transfer: 1<<32 + uint64(i)}.Append(nil))
		}
	}},
	"early frames": {"too much out of order", 2 * failover.MaxEarlyBytes / 50_000, func(h *simHost) func(int) {
		return func(i int) { h.inject(wire.Header{Kind: wire.Message, Seq: uint32(1 + i)}, simBytes[:50_000]) }
	}},
	"scattered chunks": {"not asked for", 2 * bulk.MaxRanges, func(h *simHost) func(int) {
		receive := h.e.PostRecv(Selector{}, resident(8*bulk.MaxRanges))
		h.inject(wire.Header{Kind: wire.Announce}, wire.Offer{Size: 8 * bulk.MaxRanges, Transfer: 1 << 32}.Append(nil))
		id := receive.op.owner.(*fetch).incoming.ID()
		return func(i int) { h.inject(wire.Header{Kind: wire.Chunk, A: id, B: uint64(2 * i)}, simBytes[:1]) }
	}},
	"bytes that it never takes": {"takes none", 3 * bulk.MaxOutgoing, func(h *simHost) func(int) {
		id := h.peer.PostSend(0, 1, resident(1<<20)).op.owner.(*announcement).outgoing.ID()
		return func(int) {
			h.inject(wire.Header{Kind: wire.Pause, A: id}, nil)
			h.inject(wire.Header{Kind: wire.Want, A: id, B: 7}, wire.AppendLength(nil, 1<<20))
		}
	}},
	"long answers": {"or too many", 2 * rma.MaxUnacknowledged / rma.MaxInline, func(h *simHost) func(int) {
		key := h.region.Key()
		return func(int) {
			h.inject(wire.Header{Kind: wire.Load, A: 1, B: key.ID}, wire.Extent{Length: rma.MaxInline}.Append(key.Secret[:]))
		}
	}},
	"empty answers": {"acknowledges nothing", 2 * failover.MaxKeptFrames / 1000, func(h *simHost) func(int) {
		return func(int) {
			for range 1000 {
				h.inject(wire.Header{Kind: wire.Fence}, h.region.region.Key.Secret[:])
			}
			h.peer.tick()
		}
	}},
	"extents": {"oversized batch", 2 * rma.MaxServed, func(h *simHost) func(int) {
		return func(int) { h.inject(wire.Header{Kind: wire.Extents}, wire.Extent{Length: 1}.Append(nil)) }
	}},
	"open reads": {"or too many", 2 * rma.MaxRequests, func(h *simHost) func(int) {
		key := h.region.Key()
		return func(i int) {
			h.inject(wire.Header{Kind: wire.Extents}, wire.Extent{Length: 1}.Append(nil))
			h.inject(wire.Header{Kind: wire.Get, A: uint64(i), B: key.ID}, wire.AppendUint64(key.Secret[:], 1))
		}
	}},
}

// resident has been written. Fresh memory past the known heap would wait for a job to page it in.
func resident(size int) []byte { return slices.Repeat([]byte{1}, size) }

func TestAPeerThatMakesUsHoldMoreIsEnded(t *testing.T) {
	for name, growth := range growths {
		t.Run(name, func(t *testing.T) {
			h := connectedSim(t, 1).hosts[0]
			step, steps := growth.begin(h), 0
			for ; h.peer.err == nil && steps < growth.within; steps++ {
				step(steps)
			}
			require.ErrorIs(t, h.peer.err, errs.ErrProtocol)
			assert.ErrorContains(t, h.peer.err, growth.reason)
			assert.Greater(t, steps, growth.within/8, "the frames are sound, one by one")
		})
	}
}

func TestAnswersToPingsDoNotPileUp(t *testing.T) {
	h := connectedSim(t, 1).hosts[0]
	for range 2 * failover.MaxBacklog {
		h.inject(wire.Header{Kind: wire.Ping}, nil)
	}
	assert.Equal(t, failover.MaxBacklog, h.peer.paths.Conns[0].Backlog())
}

// A bottomless connection has a reader that always keeps up.
type bottomless struct{ provider.Conn }

func (bottomless) Send(*provider.Head, []byte) bool { return true }

func TestALargeSendLeavesOthersTheirTurn(t *testing.T) {
	_, a, b := newRig(t)
	b.expect(1, make([]byte, 3*bulk.PushPerPass))
	a.PostSend(0, 1, make([]byte, 3*bulk.PushPerPass))
	stepAlone(b.e)
	a.paths.Primary.Driver = bottomless{a.paths.Primary.Driver}
	stepAlone(a.e)
	backlog, _ := a.transfers.Backlog()
	assert.Equal(t, 2*bulk.PushPerPass, backlog)
}
