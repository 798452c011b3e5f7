package fabric_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestARemoteSpaceReachesAnOpenSpaceAndOpensNone(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	received := b.OpenSpace("s").PostRecv(fabric.Match{}, nil)
	_, err := a.RemoteSpace("s").PostSendSync(a.peer, 0, nil).Wait(t.Context())
	require.NoError(t, err)
	assert.True(t, received.Done())

	_, err = b.RemoteSpace("s").PostSendSync(b.peer, 0, nil).Wait(t.Context())
	assert.ErrorIs(t, err, fabric.ErrPeerClosed)
}
