//go:build !race

package fabric_test

import (
	"bytes"
	"math/rand/v2"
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
		allocs := testing.AllocsPerRun(300, func() {
			send := peer.PostSend(0, data[:size])
			_, errRecv := b.Recv(t.Context(), fabric.Match{}, got)
			if _, errSend := send.Wait(t.Context()); errRecv != nil || errSend != nil {
				t.Fatal(errRecv, errSend)
			}
		})
		assert.True(t, bytes.Equal(data[:size], got[:size]))
		assert.Less(t, allocs, 1.0+float64(size>>20), "for %d bytes; a trial of more flows allocates a little", size)
	}
}
