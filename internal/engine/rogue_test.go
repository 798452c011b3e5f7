package engine

import (
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/wire"
)

func connectedSim(t *testing.T, seed uint64) *sim {
	s := newSim(t, seed)
	s.hosts[0].peer.start()
	s.until("a connection", func() bool {
		return s.hosts[0].peer.paths.Connector.Connected() && s.hosts[1].peer.paths.Connector.Connected()
	})
	return s
}

// inject has the host's peer seem to send a frame, in sequence if it needs to be.
func (h *simHost) inject(header wire.Header, body []byte) {
	var head provider.Head
	header.Seq += uint32(h.peer.stream.Received())
	header.Ack += uint32(h.peer.stream.Released())
	header.Encode(&head)
	sinkOf(h.peer.paths.Conns[0]).Frame(&head, body)
}

func TestCorruptFramesEndThePeerWithTheReason(t *testing.T) {
	for want, c := range map[string]struct {
		header wire.Header
		body   []byte
	}{
		"frame of kind 200":       {wire.Header{Kind: 200}, nil},
		"frame of kind 60":        {wire.Header{Kind: 60}, nil},
		"second handshake":        {wire.Header{Kind: wire.Hello}, nil},
		"frame that was never":    {wire.Header{Kind: wire.Ack, Ack: 5}, nil},
		"chunk that was never":    {wire.Header{Kind: wire.ChunkAck, A: 1}, nil},
		"far out of sequence":     {wire.Header{Kind: wire.Message, Seq: 1 << 20}, nil},
		"oversized message":       {wire.Header{Kind: wire.Message}, make([]byte, 1<<17)},
		"malformed announcement":  {wire.Header{Kind: wire.Announce}, []byte("short")},
		"bundle out of sequence":  {wire.Header{Kind: wire.Bundle}, make([]byte, wire.BundledSize)},
		"malformed list of rails": {wire.Header{Kind: wire.Rails}, []byte{200}},
	} {
		s := connectedSim(t, 1)
		h := s.hosts[0]
		receive := h.e.PostRecv(Selector{From: h.peer, Tag: 9}, nil)
		h.inject(c.header, c.body)
		require.False(t, receive.pending(), want)
		_, err := receive.op.outcome()
		assert.ErrorIs(t, err, errs.ErrPeerLost)
		assert.ErrorIs(t, err, errs.ErrProtocol)
		assert.ErrorContains(t, err, want)
	}
}

func TestAMalformedBundleEndsThePeerAfterItsWholeMessages(t *testing.T) {
	for _, rest := range [][]byte{{1}, {0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 'x'}} {
		h := connectedSim(t, 1).hosts[0]
		h.peer.paths.Conns[0].Lossless = true
		buf := make([]byte, 1)
		first, second := h.e.PostRecv(Selector{From: h.peer}, buf), h.e.PostRecv(Selector{From: h.peer}, nil)
		h.inject(wire.Header{Kind: wire.Bundle}, append([]byte{0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 'a'}, rest...))
		require.False(t, first.pending() || second.pending())
		assert.NoError(t, first.op.err)
		assert.Equal(t, "a", string(buf))
		assert.ErrorContains(t, second.op.err, "malformed bundle")
	}
}

// firstID is that of a conversation's first request, or its first transfer.
const firstID = 1 << 32

func TestARequestOrAnswerOfTheWrongLengthEndsThePeer(t *testing.T) {
	for want, misbehave := range map[string]func(h *simHost){
		"malformed one-sided request": func(h *simHost) {
			key := h.region.Key()
			h.inject(wire.Header{Kind: wire.Load, B: key.ID}, wire.Extent{Length: rma.MaxInline + 1}.Append(key.Secret[:]))
		},
		"wrong length": func(h *simHost) {
			h.peer.postTransfer(false, rma.Key{}, []rma.Segment{{Buf: make([]byte, 8)}})
			h.inject(wire.Header{Kind: wire.Result, A: firstID}, make([]byte, 7))
		},
	} {
		h := connectedSim(t, 1).hosts[0]
		misbehave(h)
		assert.ErrorIs(t, h.peer.err, errs.ErrProtocol)
		assert.ErrorContains(t, h.peer.err, want)
	}
}

func TestALeaseGivesNoMoreRightsThanItsRegion(t *testing.T) {
	for _, rights := range []rma.Rights{rma.RemoteRead, rma.RemoteWrite, rma.RemoteAtomic} {
		s := connectedSim(t, 1)
		h := s.hosts[0]
		s.net.direct = true
		region, err := h.e.Register(make([]byte, 8), rights)
		require.NoError(t, err)
		over := h.peer.paths.Conns[0]
		for _, flags := range []uint8{0, wire.Writing} {
			key := region.Key()
			h.inject(wire.Header{Kind: wire.Borrow, Flags: flags, Conn: over.ID, B: key.ID}, key.Secret[:])
		}
		driver := over.Driver.(*simConn)
		assert.Equal(t, rights == rma.RemoteRead, len(driver.exposed) > 0, "rights %03b", rights)
		assert.Equal(t, rights == rma.RemoteWrite, len(driver.writable) > 0, "rights %03b", rights)
	}
}

func TestAWaitingMessageFitsItsOverhead(t *testing.T) {
	const hashBuckets = 4 * 2 * 16 // in four indexes, each half empty
	offer := bufpool.Footprint(len(wire.Offer{Keys: make([]wire.ConnKey, wire.FreeKeys)}.Append(nil)))
	assert.LessOrEqual(t, int(unsafe.Sizeof(message{}))+hashBuckets+offer, credit.Overhead)
}

// wordsIn is how many numbers make a well-formed body, after any secret.
func wordsIn(kind wire.Kind) int {
	return map[wire.Kind]int{
		wire.Want: 1, wire.Get: 1, wire.Announce: 2, wire.Put: 2, wire.Load: 2, wire.Store: 2, wire.Extents: 2,
		wire.Chunk: 2, wire.Atomic: 3, wire.Lease: 3, wire.Expose: 2, wire.Exposed: 2,
	}[kind]
}

// TestSenselessFrames sends well-formed frames that make no sense into a busy
// conversation. Whatever comes of that, every operation ends and Close returns.
func TestSenselessFrames(t *testing.T) {
	for seed := range uint64(500) {
		s := connectedSim(t, seed)
		rng, h := rand.New(rand.NewPCG(seed, 1)), s.hosts[0]
		plausible := func() uint64 {
			return []uint64{0, 1, 5000, 1 << 32, 1<<32 + 1, 2 << 32, 1 << 63, rng.Uint64()}[rng.IntN(8)]
		}
		for range 60 {
			s.send(s.hosts[rng.IntN(2)], 0, 2+rng.IntN(20_000))
			s.recv(s.hosts[rng.IntN(2)], 0)
			h.peer.postTransfer(rng.IntN(2) == 0, s.hosts[1].region.Key(), s.segments(simReadAt, 20_000))
			if len(h.peer.paths.Conns) > 0 {
				kind := wire.Ack + wire.Kind(rng.IntN(int(wire.Retire-wire.Ack)))
				if rng.IntN(3) > 0 {
					kind = wire.Message + wire.Kind(rng.IntN(int(wire.Rails-wire.Message)))
				}
				header := wire.Header{Kind: kind, Flags: uint8(rng.IntN(3)), Conn: uint16(rng.IntN(6)), A: plausible(), B: plausible()}
				var body []byte
				if rng.IntN(2) == 0 {
					header.Kind, header.B = wire.Load+wire.Kind(rng.IntN(int(wire.Fence-wire.Load+1))), h.region.Key().ID
					body = append(body, h.region.region.Key.Secret[:]...)
				}
				for range wordsIn(header.Kind) {
					body = wire.AppendUint64(body, plausible())
				}
				h.inject(header, body)
			}
			s.net.now += 100 * time.Microsecond
			for _, h := range s.hosts {
				h.e.step()
			}
		}
		closed := h.e.startClose()
		for start := s.net.now; closed.pending; s.net.now += 20 * time.Millisecond {
			require.LessOrEqual(t, s.net.now-start, 2*h.e.config.PeerTimeout, "seed %d: Close hangs", seed)
			h.e.step()
			s.hosts[1].e.step()
		}
		for _, o := range append(h.sends, h.recvs...) {
			require.False(t, o.request.pending(), "seed %d", seed)
		}
		require.Zero(t, h.e.budget.Lent(), "seed %d", seed)
	}
}

func TestAnotherWireVersionIsRefusedAtOnce(t *testing.T) {
	s := newSim(t, 1)
	dialler, acceptor := s.hosts[0], s.hosts[1]
	connect := dialler.peer.startConnect(dialler.peer.paths.Connector.Addr.Secret)
	rewritten := 0
	for connect.pending {
		require.Less(t, s.net.now, dialler.e.config.PeerTimeout/10, "the refusal should be quick")
		s.net.now += time.Millisecond
		for side, h := range s.hosts {
			h.e.step()
			for _, c := range s.net.hosts[side].conns {
				for _, f := range c.out {
					var header wire.Header
					header.Decode(&f.head)
					if header.Kind == wire.Hello || header.Kind == wire.Refuse {
						header.B = 7
						header.Encode(&f.head)
						rewritten++
					}
				}
			}
		}
	}
	_, err := connect.outcome()
	assert.Positive(t, rewritten)
	assert.ErrorIs(t, err, errs.ErrProtocol)
	assert.ErrorContains(t, err, "wire version 7 and this endpoint 3")
	assert.NoError(t, acceptor.peer.err)
}
