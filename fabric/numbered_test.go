package fabric_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestANumberNamesWhicheverRegionIsOpenUnderIt(t *testing.T) {
	const size = 1 << 20 // so that reads earn a lease
	owner, reader := openOnLoopback(t, fabric.Config{Provider: "shm"}), openOnLoopback(t, fabric.Config{Provider: "shm"})
	peer, err := reader.Connect(t.Context(), owner.Addr())
	require.NoError(t, err)
	key, got := fabric.NumberedKey(0), make([]byte, size)
	var previous *fabric.Region
	for value := range byte(3) {
		require.ErrorIs(t, peer.Read(t.Context(), key, 0, got), fabric.ErrAccess)
		held := bytes.Repeat([]byte{value + 1}, size)
		region, err := owner.RegisterAs(0, held, fabric.RemoteRead)
		require.NoError(t, err)
		assert.Equal(t, key, region.Key())
		_, err = owner.RegisterAs(0, got, fabric.RemoteRead)
		require.ErrorContains(t, err, "an open region has that number")
		if previous != nil {
			require.NoError(t, previous.Close())
		}
		require.ErrorIs(t, peer.Read(t.Context(), fabric.Key{}, 0, got), fabric.ErrAccess)
		for range 5 {
			require.NoError(t, peer.Read(t.Context(), key, 0, got))
			require.True(t, bytes.Equal(held, got))
		}
		require.NoError(t, region.Close())
		previous = region
	}
}
