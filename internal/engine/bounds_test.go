package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

// A hoard is a way for a peer to make us hold more with each frame.
type hoard struct {
	reason string // for which it is expelled
	within int    // steps
	begin  func(h *simHost) (step func(i int))
}

var hoards = map[string]hoard{
	"messages": {overspent, 4 << 20 / credit.Cost(1000), func(h *simHost) func(int) {
		return func(int) { h.inject(wire.Header{Kind: wire.Message}, simBytes[:1000]) }
	}},
	"announcements": {overspent, 4 << 20 / credit.Overhead, func(h *simHost) func(int) {
		return func(i int) {
			h.inject(wire.Header{Kind: wire.Announce}, wire.Offer{Transfer: 1<<32 + uint64(i)}.Append(nil))
		}
	}},
	"early frames": {"too much out of order", 2 * maxEarlyBytes / 50_000, func(h *simHost) func(int) {
		return func(i int) { h.inject(wire.Header{Kind: wire.Message, Seq: uint32(1 + i)}, simBytes[:50_000]) }
	}},
	"scattered chunks": {"not asked for", 2 * maxPieces, func(h *simHost) func(int) {
		receive := h.e.PostRecv(Selector{}, make([]byte, 8*maxPieces))
		h.inject(wire.Header{Kind: wire.Announce}, wire.Offer{Size: 8 * maxPieces, Transfer: 1 << 32}.Append(nil))
		id := receive.op.transfer.id
		return func(i int) { h.inject(wire.Header{Kind: wire.Chunk, A: id, B: uint64(2 * i)}, simBytes[:1]) }
	}},
	"bytes that it never takes": {"takes none", 3 * maxTransfers, func(h *simHost) func(int) {
		id := h.peer.PostSend(0, 1, make([]byte, 1<<20)).op.transfer.id
		return func(int) {
			h.inject(wire.Header{Kind: wire.Pause, A: id}, nil)
			h.inject(wire.Header{Kind: wire.Want, A: id, B: 7}, wire.AppendLength(nil, 1<<20))
		}
	}},
	"long answers": {"or too many", 2 * maxKeptBytes / maxInline, func(h *simHost) func(int) {
		key := h.region.key
		return func(int) {
			h.inject(wire.Header{Kind: wire.Load, A: 1, B: key.ID}, wire.Extent{Length: maxInline}.Append(key.Secret[:]))
		}
	}},
	"empty answers": {"acknowledges nothing", 2 * maxKeptFrames / 1000, func(h *simHost) func(int) {
		return func(int) {
			for range 1000 {
				h.inject(wire.Header{Kind: wire.Fence}, h.region.key.Secret[:])
			}
			h.peer.tick()
		}
	}},
	"extents": {"oversized batch", 2 * MaxSegments, func(h *simHost) func(int) {
		return func(int) { h.inject(wire.Header{Kind: wire.Extents}, wire.Extent{Length: 1}.Append(nil)) }
	}},
	"open reads": {"or too many", 2 * maxAccesses, func(h *simHost) func(int) {
		key := h.region.key
		return func(i int) {
			h.inject(wire.Header{Kind: wire.Extents}, wire.Extent{Length: 1}.Append(nil))
			h.inject(wire.Header{Kind: wire.Get, A: uint64(i), B: key.ID}, wire.AppendUint64(key.Secret[:], 1))
		}
	}},
}

func TestAPeerThatMakesUsHoardIsExpelled(t *testing.T) {
	for name, hoard := range hoards {
		t.Run(name, func(t *testing.T) {
			h := connectedSim(t, 1).hosts[0]
			step, steps := hoard.begin(h), 0
			for ; h.peer.err == nil && steps < hoard.within; steps++ {
				step(steps)
			}
			require.ErrorIs(t, h.peer.err, ErrProtocol)
			assert.ErrorContains(t, h.peer.err, hoard.reason)
			assert.Greater(t, steps, hoard.within/8, "the frames are sound, one by one")
		})
	}
}

func TestAnswersToPingsDoNotPileUp(t *testing.T) {
	h := connectedSim(t, 1).hosts[0]
	for range 2 * maxOwed {
		h.inject(wire.Header{Kind: wire.Ping}, nil)
	}
	assert.Equal(t, maxOwed, h.peer.paths[0].owed.Len())
}

// A bottomless connection has a reader that always keeps up.
type bottomless struct{ provider.Conn }

func (bottomless) Send(*provider.Head, []byte) bool { return true }

func TestALargeSendLeavesOthersTheirTurn(t *testing.T) {
	_, a, b := newRig(t)
	b.expect(1, make([]byte, 3*pushPerPass))
	a.PostSend(0, 1, make([]byte, 3*pushPerPass))
	stepAlone(b.e)
	a.primary.conn = bottomless{a.primary.conn}
	stepAlone(a.e)
	assert.Equal(t, 2*pushPerPass, a.backlog)
}
