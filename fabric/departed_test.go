package fabric_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestPeerFindsWhatADepartedEndpointLeft(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	require.NoError(t, a.peer.Send(t.Context(), 1, []byte("last words")))
	require.NoError(t, a.Close())
	<-b.peer.Done()

	peer, err := b.Peer(a.Addr())
	require.NoError(t, err)
	require.Same(t, b.peer, peer)
	status, err := peer.Recv(t.Context(), 1, make([]byte, 64))
	require.NoError(t, err)
	assert.Equal(t, 10, status.Len)

	peer, err = b.Peer(a.Addr())
	require.NoError(t, err)
	assert.NotSame(t, b.peer, peer, "it is forgotten with its last message")
}
