package test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
)

func TestANewProcessAtAnOldAddressStartsAfresh(t *testing.T) {
	t.Parallel()
	host, address := tcp.host(t).With(sharedKey), reservePort(t, loopback4)
	checkSuccession(t, host.Start(), host.With("WEFT_LISTEN="+address), address)
}

// checkSuccession has ten servers in turn take one address, and the survivor talk
// to each.
func checkSuccession(t *testing.T, survivor *lab.Process, servers lab.Host, address string) {
	var predecessor *lab.Process
	for generation := range 10 {
		server := servers.Start()
		require.NoError(t, survivor.ConnectAt(address, server))
		converse(survivor, server)
		if predecessor != nil {
			assert.ErrorIs(t, sendUnanswered.Start(survivor, predecessor.Token).Err(), fabric.ErrPeerLost)
		}
		require.False(t, hasUnreceived.Run(server, lab.None{}), "a message for its predecessor reached it")

		// These are unacknowledged when the server ends, so they would be resent.
		if generation%2 == 0 {
			server.Stop()
			lab.StartSending(survivor, server, mixed)
			server.Kill()
		} else {
			lab.StartSending(survivor, server, mixed)
			server.Exit()
		}
		predecessor = server
	}
}

var sendUnanswered = lab.NewTask("send unanswered", func(ctx context.Context, r *lab.Rank, token string) error {
	_, err := r.Peer(token).PostSendSync(0, nil).Wait(ctx)
	return err
})

var hasUnreceived = lab.NewRole("peek at anything", func(_ context.Context, r *lab.Rank, _ lab.None) (bool, error) {
	_, found := r.Endpoint().Peek(fabric.Match{Ignore: fabric.AnyTag})
	return found, nil
})

func TestKilledJobsLeaveNoPileOfSockets(t *testing.T) {
	t.Parallel()
	dir := shortTempDir(t)
	host := shm.host(t).With("WEFT_SHM_DIR=" + dir)
	countFiles := func() int {
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		return len(files)
	}
	liveA, liveB := connected(t, host, host)
	perJob := countFiles()
	require.Positive(t, perJob)

	for range 20 {
		a, b := connected(t, host, host)
		startDuplex(a, b, mixed).advance(1)
		a.Kill()
		b.Kill()
		require.Equal(t, 2*perJob, countFiles(), "only the live job and the last one killed should have files")
	}

	converse(liveA, liveB)
	newcomer := host.Start()
	require.NoError(t, newcomer.Connect(liveA), "the live job's socket must survive")
	closeAll(t, liveA, liveB, newcomer)
	assert.Zero(t, countFiles())
}

// shortTempDir leaves room for a name within the 108 bytes of a socket's path.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "weft")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}
