package test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestANewProcessAtAnOldAddressStartsAfresh(t *testing.T) { atAPort(t, checkSuccession) }

// checkSuccession has one server succeed another ten times, and a survivor talk to each.
func checkSuccession(t *testing.T, m meeting) {
	survivor := m.clients.Start()
	var predecessor *lab.Process
	var stranded *lab.Call[[]string]
	for generation := range 1 + 10 {
		server := m.servers.Start()
		require.NoError(t, survivor.ConnectAt(m.address, server))
		m.converse(t, survivor, server)
		if predecessor != nil {
			stranded.Wait()
			assert.ErrorIs(t, sendUnanswered.Start(survivor, predecessor.Token).Err(), fabric.ErrPeerLost)
		}
		require.False(t, hasUnreceived.Run(server, lab.None{}), "a message for its predecessor reached it")

		depart := server.Exit
		if generation%2 == 0 {
			server.Stop() // so that what follows is unacknowledged, and would be resent
			depart = server.Kill
		}
		stranded = strandOperations.Start(survivor, server.Token)
		stranded.AwaitStep()
		depart()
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

func TestAKilledJobAlwaysStartsAgain(t *testing.T) { atAPort(t, checkRestarts) }

// checkRestarts kills a job in mid-stream again and again, beside one that lives on.
func checkRestarts(t *testing.T, m meeting) {
	liveA, liveB := connected(t, m.clients, m.servers.With("WEFT_LISTEN="))
	live := startDuplex(liveA, liveB, lab.Workload{Sizes: mixed.Sizes, Window: 1})
	for range 1 + fullOr(20, 3) {
		a, b := m.clients.Start(), m.servers.Start()
		require.NoError(t, a.ConnectAt(m.address, b))
		streams := startDuplex(a, b, mixed)
		streams.advance(1)
		assert.Equal(t, []string{m.carrier}, carriers(a, b))
		for _, stream := range []*lab.Stream{streams.out, streams.back} {
			require.Empty(t, stream.Received().FirstWrong)
		}
		for _, mapping := range listSharedMappings.Run(b, lab.None{}) {
			require.Contains(t, mapping, "/memfd:", "memory with a name would outlive its job")
		}
		b.Kill() // first, which leaves its port with connections that are still closing
		a.Kill()
		live.advance(1)
	}
	live.finish()
	closeAll(t, liveA, liveB)
}

// listSharedMappings returns the lines of /proc/self/maps that others can write to.
var listSharedMappings = lab.NewRole("list shared mappings", func(context.Context, *lab.Rank, lab.None) ([]string, error) {
	return mappings(" rw-s ")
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
