package engine

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/providers/shm"
)

func TestAQuietEndpointHearsItselfAtOnce(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	e, err := Open(Config{
		Providers:   []Candidate{{Provider: shm.Provider{}, Log: log}},
		PeerTimeout: 30 * time.Second, Linger: time.Second, UnmatchedBudget: 1 << 20, Log: log,
	})
	require.NoError(t, err)
	defer e.Close()
	self, err := e.Connect(t.Context(), address.Target{Address: e.Addr()})
	require.NoError(t, err)
	exchange := func(delay time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		send := func() { _ = self.Send(ctx, 0, 1, []byte("x")) }
		if delay == 0 {
			send()
		} else {
			time.AfterFunc(delay, send)
		}
		_, err := e.Recv(ctx, Selector{From: self, Tag: 1}, make([]byte, 1))
		return err
	}
	for i := range 8 { // so that waiters stop spinning
		require.NoError(t, exchange(30*time.Millisecond), "receive first, round %d", i)
		time.Sleep(30 * time.Millisecond)
	}
	require.NoError(t, exchange(0), "send first")
}

func TestWithdrawnStagingStaysWithinTheBudget(t *testing.T) {
	r, a, b := newRig(t)
	b.in.credit.Return(64 << 20) // room for some blocks
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range uint64(60) {
		offer := wire.Offer{Size: block.MaxSize, Transfer: firstID + i, Keys: []wire.ConnKey{{Conn: a.paths.Primary.ID}}}
		a.stream.Send(wire.Header{Kind: wire.Announce, Flags: wire.Unasked}, offer.Append(nil))
		a.stream.Send(wire.Header{Kind: wire.Withdraw, A: offer.Transfer}, nil)
	}
	a.e.flush()
	stepAlone(b.e)
	runtime.ReadMemStats(&after)
	r.settle()
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(65<<20))
}

func TestReadsThatAreGivenUpLeaveFewJobs(t *testing.T) {
	h := connectedSim(t, 1).hosts[0]
	mapped, err := unix.Mmap(-1, 0, 8<<20, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mapped)) }()
	region, err := h.e.Register(mapped, rma.RemoteRead)
	require.NoError(t, err)
	key := region.Key()
	for i := uint64(1); i <= 5000 && h.peer.err == nil; i++ {
		h.inject(wire.Header{Kind: wire.Extents}, wire.Extent{Length: len(mapped)}.Append(nil))
		h.inject(wire.Header{Kind: wire.Get, A: i, B: key.ID}, wire.AppendUint64(key.Secret[:], 1))
		if h.peer.err == nil {
			h.inject(wire.Header{Kind: wire.Done, A: i}, nil)
		}
	}
	require.LessOrEqual(t, h.e.loop.Unfinished, 2*rma.MaxRequests, "peer: %v", h.peer.err)
}

func TestOnePeerCannotReserveMostOfTheBudgetWithoutSendingIt(t *testing.T) {
	s := newSim(t, 1, func(_ *simNet, c *Config) { c.UnmatchedBudget = 256 << 20 })
	h := s.hosts[0]
	h.peer.start()
	s.until("a connection", func() bool { return h.peer.paths.Connector.Connected() })
	for i := range uint64(60) {
		h.inject(wire.Header{Kind: wire.Announce, Flags: wire.Unasked}, wire.Offer{Size: block.MaxSize, Transfer: firstID + i}.Append(nil))
	}
	require.LessOrEqual(t, h.e.budget.Lent(), 129<<20, "peer: %v", h.peer.err)
}
