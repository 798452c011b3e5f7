package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMessagesOfEverySizeArriveIntact(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host)
		startDuplex(a, b, counted(mixed, 2000/raceFactor)).finish()
		startDuplex(a, b, lab.Workload{Sizes: []int{8, 5*mib + 1, 16 * mib}, Count: 6, Window: 2}).finish()
		closeAll(t, a, b)
	})
}

func TestOneEndpointUsesShmForItsNodeAndTCPForTheRest(t *testing.T) {
	t.Parallel()
	host := lab.Loopback(t)
	hub, near, far := host.Start(), host.Start(), host.With("WEFT_NODE_ID=elsewhere").Start()
	require.NoError(t, hub.Connect(near))
	require.NoError(t, far.Connect(hub))

	withNear, withFar := startDuplex(hub, near, mixed), startDuplex(hub, far, mixed)
	withNear.advance(8 * mib)
	withFar.advance(8 * mib)
	withNear.finish()
	withFar.finish()

	assert.Equal(t, []string{"shm"}, carriers(hub, near))
	assert.Equal(t, []string{"tcp"}, carriers(hub, far))
	assert.NotEmpty(t, shmAttempts(hub))
	assert.Empty(t, shmAttempts(far))
	closeAll(t, hub, near, far)
}

func shmAttempts(p *lab.Process) []string { return p.Logged("msg=dialling", "provider=shm") }
