//go:build efa

package efa

import (
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
	"github.com/weft-fabric/weft/providers/efa"
)

func TestADeviceThatCannotBeOpenedIsExplainedAndLeftOut(t *testing.T) {
	for _, mishap := range []struct {
		call  efatest.Call
		errno syscall.Errno
		want  string
	}{
		{efatest.Open, syscall.EACCES, "/dev/infiniband/uverbs"},
		{efatest.Open, syscall.ENOSYS, "modprobe ib_uverbs"},
		{efatest.Open, syscall.ENODEV, "ibverbs-providers"},
		{efatest.QueryGID, syscall.EIO, "ibv_query_gid_table"},
	} {
		instance := newNetwork(t, efatest.Gen2).AddInstance(2)
		instance.Enter()
		instance.Devices[0].RefuseAll(mishap.call, mishap.errno)
		var log strings.Builder
		s := rdmatest.Open(t, efa.Provider{}, slog.New(slog.NewTextHandler(&log, nil)))
		require.Len(t, s.Rails(), 1)
		assert.Equal(t, "efa_1", s.Rails()[0].Device)
		assert.Contains(t, log.String(), mishap.want)
		assert.Contains(t, efa.Describe()[0].Problem, mishap.want)
	}
}

func TestRunningOutOfAddressHandlesIsExplained(t *testing.T) {
	t.Parallel()
	const advice = "run out of address handles"
	p := newPair(t, efatest.Gen2, 1, byDefault)
	p.there.Devices[0].RefuseAll(efatest.CreateAH, syscall.ENOMEM)
	require.NoError(t, p.a.Connect(p.b))
	p.converse()
	lab.Await(t, "the acceptor says why", func() bool { return len(p.b.Logged("WARN", advice)) == 1 })
	assert.Equal(t, []string{"lo"}, activeDevices(p.a, p.b))
	p.close()
}

func TestMemoryThatCannotBeRegisteredIsSentInstead(t *testing.T) {
	t.Parallel()
	p := connectedPair(t, efatest.Gen2, 1, onlyEFA)
	d := p.there.Devices[0]
	d.RefuseAll(efatest.Register, syscall.ENOMEM)
	p.converse()
	rewrite.Run(p.a, offerRegion.Run(p.b, lab.None{}).times(5))
	rewrite.Run(p.b, offerRegion.Run(p.a, lab.None{}).times(5))
	assert.Positive(t, d.Counters().Refused)
	p.close()
}

// Two stations are ports on instances of their own, which this test polls by hand.
type rawHosts struct {
	a, b       *rdmatest.Host
	aNIC, bNIC *efatest.Device
}

func newRawHosts(t *testing.T, profile efatest.Profile) rawHosts {
	network := newNetwork(t, profile)
	open := func() (*rdmatest.Host, *efatest.Device) {
		instance := network.AddInstance(1)
		instance.Enter()
		return rdmatest.Open(t, efa.Provider{}, nil), instance.Devices[0]
	}
	var s rawHosts
	s.a, s.aNIC = open()
	s.b, s.bNIC = open()
	return s
}

func sendFrame(from *rdmatest.End, size int) bool {
	defer from.Flush()
	return from.Send(new(provider.Head), make([]byte, size))
}

func TestAPacketOfAnotherVersionIsIgnoredAndABadFrameEndsTheConnection(t *testing.T) {
	const versionAt, lengthAt = 0, 48
	s := newRawHosts(t, efatest.Gen2)
	from, to := s.a.Connect(s.b)
	for garbled, offset := range []int{versionAt, lengthAt} {
		require.NoError(t, to.Err)
		s.aNIC.Garble(offset, 1)
		require.True(t, sendFrame(from, 8))
		s.b.Await("a garbled packet", func() bool { return s.aNIC.Counters().Garbled > garbled }, s.a)
	}
	s.b.Await("Down", func() bool { return to.Err != nil }, s.a)
	assert.ErrorIs(t, to.Err, provider.ErrCorrupt)
	assert.Zero(t, to.Frames)
}

func TestAnErrorNewerThanWeftIsStillReported(t *testing.T) {
	s := newRawHosts(t, efatest.Gen2)
	s.aNIC.Fail(17, 1)
	assert.ErrorContains(t, s.a.Try(s.b.Rails()[0], s.b), "dmesg says of the efa driver (EFA error 17)")
}

func TestAReadThatTheDeviceCannotMakeFails(t *testing.T) {
	s := newRawHosts(t, efatest.Gen0)
	from, _ := s.a.Connect(s.b)
	from.Conn.(provider.Direct).Read(make([]byte, 8), provider.Key{}, 1)
	s.a.Await("CopyDone", func() bool { return from.Reads == 1 })
	assert.Error(t, from.ReadErr)
	assert.NoError(t, from.Err)
}

func TestPacketsThatWaitForRoomEndWithTheirPeer(t *testing.T) {
	s := newRawHosts(t, efatest.Gen2)
	from, _ := s.a.Connect(s.b)
	s.a.Await("sends to come back", func() bool {
		for sendFrame(from, 8*kib) {
			continue
		}
		return s.aNIC.Counters().Errors[efatest.NotReady] > 64
	})
	s.bNIC.Halt()
	s.a.Await("Down", func() bool { return from.Err != nil })
	assert.ErrorIs(t, from.Err, provider.ErrGone)
	from.Close()
	s.a.Await("the handle to be freed", func() bool { return s.aNIC.Counters().Handles == 0 })
}

func TestADialThatIsDeliveredButNeverAnsweredEnds(t *testing.T) {
	s := newRawHosts(t, efatest.Gen2)
	assert.ErrorContains(t, s.a.Try(s.b.Rails()[0]), "the peer is stopped")
	assert.Equal(t, 1, s.bNIC.Counters().Receives)
}

func TestClosingDoesNotWaitForAReadThatHangs(t *testing.T) {
	s := newRawHosts(t, efatest.Gen2)
	from, to := s.a.Connect(s.b)
	key, exposed := to.Conn.(provider.Direct).Expose(make([]byte, mib))
	require.True(t, exposed)
	s.aNIC.Delay(lab.Patience)
	from.Conn.(provider.Direct).Read(make([]byte, mib), key, 1)
	s.a.Await("the read to start", func() bool { return s.aNIC.Counters().Regions == 2 })
	s.a.Shutdown()
	count := s.aNIC.Counters()
	assert.Zero(t, count.Reads+count.Regions)
}
