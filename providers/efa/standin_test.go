//go:build efa

package efa

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
	"github.com/weft-fabric/weft/providers/verbs"
)

func TestMain(m *testing.M) {
	efatest.Init()
	os.Exit(m.Run())
}

// A host is a port on an instance of its own, which has one device.
type host struct {
	*rdmatest.Host
	nic *efatest.Device
}

func newHost(t testing.TB, network *efatest.Network) host {
	instance := network.AddInstance(1)
	instance.Enter()
	return host{rdmatest.Open(t, Provider{}, nil), instance.Devices[0]}
}

func (h host) device() *device { return h.Port.(*port).devices[0] }

// A pair is two hosts, and a connection from a to b.
type pair struct {
	network  *efatest.Network
	a, b     host
	from, to *rdmatest.End
}

func newPair(t testing.TB, options efatest.Options) (p pair) {
	p.network = efatest.New(t, options)
	p.a, p.b = newHost(t, p.network), newHost(t, p.network)
	p.from, p.to = p.a.Connect(p.b.Host)
	p.await("the handshake to complete", func() bool { return p.a.device().ops.Len()+p.b.device().ops.Len() == 0 })
	return p
}

func (p pair) await(what string, holds func() bool) { p.a.Await(what, holds, p.b.Host) }

var anyHead = new(provider.Head)

// send offers one frame, in a packet of its own.
func send(e *rdmatest.End, body []byte) bool {
	defer e.Flush()
	return e.Send(anyHead, body)
}

func TestDescribeFollowsTheProfile(t *testing.T) {
	for _, profile := range efatest.Profiles {
		efatest.New(t, efatest.Options{Profile: profile}).AddInstance(1).Enter()
		devices := Describe()
		require.Len(t, devices, 1)
		got := devices[0]
		assert.Equal(t, DeviceInfo{
			Name: "efa_0", GID: got.GID, MaxMessage: 8928, Counters: got.Counters, Rate: got.Rate,
			RDMARead: profile.Read, RDMAWrite: profile.Write && profile.Release > 44,
			LimitsRetries: profile.RNRRetry, CompletionEvents: profile.Channels,
		}, got, profile.Name)
	}
}

func TestVerbsLeavesEFADevicesAlone(t *testing.T) {
	efatest.New(t, efatest.Options{}).AddInstance(1).Enter()
	_, err := verbs.Provider{}.Open(nil, provider.Options{})
	assert.ErrorContains(t, err, "is an EFA device")
}

func TestThirtyTwoDevicesLeaveRoomForTCP(t *testing.T) {
	efatest.New(t, efatest.Options{}).AddInstance(32).Enter()
	assert.Len(t, rdmatest.Open(t, Provider{}, nil).Rails(), 16)
}

// Such a library makes a queue with a completion channel, and refuses only to arm it.
func TestALibraryFromBeforeCompletionEventsIsPolled(t *testing.T) {
	old := efatest.Gen0
	old.Release = 32
	p := newPair(t, efatest.Options{Profile: old})
	p.a.Arm()
	assert.False(t, p.a.device().failed)
	assert.False(t, Describe()[0].CompletionEvents)
	require.True(t, send(p.from, nil))
	p.await("the frame to be delivered", func() bool { return p.a.device().ops.Len() == 0 })
}
