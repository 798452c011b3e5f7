//go:build !race

package fabric_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// Loopback to another node may end at a proxy, so it is sealed. The race detector makes pools forget.
func TestSealedMessagesArriveWholeAndAllocateNothing(t *testing.T) {
	a, b := openOnLoopback(t, fabric.Config{NodeID: "a"}), openOnLoopback(t, fabric.Config{NodeID: "b"})
	peer, err := a.Connect(t.Context(), b.Addr())
	require.NoError(t, err)
	require.True(t, peer.Paths()[0].Sealed)
	data, got := make([]byte, 3<<20), make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 8, 65484, 65485, 64 << 10, 64<<10 + 1, len(data)} {
		exchange := func() {
			send := peer.PostSend(0, data[:size])
			status, err := b.Recv(t.Context(), fabric.Match{}, got)
			require.NoError(t, err)
			_, err = send.Wait(t.Context())
			require.NoError(t, err)
			// The reply carries the acknowledgement that frees the sender's copy.
			require.NoError(t, status.From.Send(t.Context(), 0, nil))
			_, err = peer.Recv(t.Context(), 0, nil)
			require.NoError(t, err)
		}
		// The median leaves out the growth of pools, and the handshakes in a trial of more flows.
		allocs := make([]float64, 101)
		for i := range allocs {
			allocs[i] = testing.AllocsPerRun(1, exchange)
		}
		slices.Sort(allocs)
		assert.True(t, bytes.Equal(data[:size], got[:size]))
		assert.Zero(t, allocs[len(allocs)/2], "for %d bytes", size)
	}
}
