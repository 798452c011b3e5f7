//go:build rdma

package verbs

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

var onePort = Provider{MaxPorts: 1}

func TestReusedQueuePairNumberMeansGone(t *testing.T) {
	s := rdmatest.Open(t, Provider{}, nil)
	rail := s.Rails()[0]
	predecessor, err := decode[address]([]byte(rail.Addr))
	require.NoError(t, err)
	predecessor.Nonce++
	rail.Addr = string(encode(predecessor))
	require.ErrorIs(t, s.Try(rail), provider.ErrGone)
}

// The peer has no connection left by which to say that it closes.
func TestADialToAPortThatHasClosedFindsItGone(t *testing.T) {
	a, b := rdmatest.Open(t, onePort, nil), rdmatest.Open(t, onePort, nil)
	from, _ := a.Connect(b)
	rail, session := b.Rails()[0], from.Conn.(*conn).session
	a.Await("a link", func() bool { _, ok := session.manager.listeners.find(session.remote); return ok }, b)
	from.Close()
	x := b.Port.(*port).devices[0].managers[0]
	a.Await("the peer to forget the connection", func() bool {
		x.mu.Lock()
		defer x.mu.Unlock()
		return len(x.sessions) == 0
	}, b)
	b.Shutdown()
	require.ErrorIs(t, a.Try(rail), errExited)
}

func TestDescribeShowsEveryRail(t *testing.T) {
	devices, err := Describe()
	require.NoError(t, err)
	usable := 0
	for _, device := range devices {
		for _, port := range device.Ports {
			if port.Problem == "" {
				usable++
				require.NotEmpty(t, port.Rate)
				require.NotEmpty(t, port.GIDs)
				require.NotEmpty(t, port.Counters)
			}
		}
	}
	require.Len(t, rdmatest.Open(t, Provider{}, nil).Rails(), usable)
}

func TestCost(t *testing.T) { rdmatest.CheckCost(t, onePort, true) }

func TestFewSmallSendsAreSignalled(t *testing.T) {
	a, b := rdmatest.Open(t, onePort, nil), rdmatest.Open(t, onePort, nil)
	from, to := a.Connect(b)
	c := from.Conn.(*conn)
	if c.inline < 64 {
		t.Skip("the device sends nothing inline")
	}
	const sends = 10 * sendDepth
	signalled := 0
	for sent := 1; sent <= sends; sent++ {
		a.Await("credit", func() bool { return c.credit > 0 }, b)
		require.True(t, from.Send(new(provider.Head), nil))
		from.Flush()
		if c.unsignalled == 0 {
			signalled++
			a.Await("its completion to free every slot", func() bool { return c.device.inFlight == 0 }, b)
		}
		b.Await("a frame", func() bool { return to.Frames == sent }, a)
	}
	assert.Equal(t, sends/(maxUnsignalled+1), signalled)
}

// pinnedKiB is the kernel's own count of this process's registered memory.
func pinnedKiB(t *testing.T) int {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmPin:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib
}

func TestIdlePeersTakeNoBuffers(t *testing.T) {
	before := pinnedKiB(t)
	hub := rdmatest.Open(t, onePort, nil)
	alone := pinnedKiB(t) - before
	require.Positive(t, alone)
	peers := make([]*rdmatest.Host, 32)
	for i := range peers {
		peers[i] = rdmatest.Open(t, onePort, nil)
	}
	before = pinnedKiB(t)
	rdmatest.ConnectIdlePeers(t, hub, peers[:1])
	withOne := pinnedKiB(t) - before
	each := rdmatest.ConnectIdlePeers(t, hub, peers[1:])
	withAll := pinnedKiB(t) - before
	t.Logf("an endpoint pins %d KiB; 1 connection adds %d KiB and %d add %d KiB; each end takes %d bytes in Go", alone, withOne, len(peers), withAll, each)
	// An adapter pins each queue pair's own ring, though Soft-RoCE does not.
	assert.LessOrEqual(t, withAll, 2*len(peers)*64)
}
