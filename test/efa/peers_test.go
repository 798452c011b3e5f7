//go:build efa

package efa

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestAKilledPeerIsLost(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		const timeout = 5 * time.Second
		p := connectedPair(t, profile, 1, onlyEFA, peerTimeout(timeout))
		streams := p.startDuplex(mixed)
		streams.advance(2 * mib)
		p.b.Kill()
		killed := time.Now()
		assert.ErrorIs(t, streams.out.SendErr(), fabric.ErrPeerLost)
		assert.ErrorIs(t, streams.back.ReceiveErr(), fabric.ErrPeerLost)
		assert.Less(t, time.Since(killed), timeout+grace)

		d := p.here.Devices[0]
		assert.Positive(t, d.Counters().Errors[efatest.BadQPN])
		lab.Await(t, "only the buffers are left", func() bool { return d.Counters().Handles == 0 && d.Counters().Regions == 1 })
	})
}

// The survivor is stopped meanwhile, so its next packets reach the successor.
func TestASuccessorIsNotTakenForItsPredecessor(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 1, onlyEFA)
		d := p.there.Devices[0]
		stream := lab.StartStream(p.a, p.b, mixed)
		stream.Advance(2 * mib)
		p.b.Stop()
		p.a.Stop()
		p.b.Kill()
		p.b = p.there.Start()
		require.Equal(t, 1, d.Counters().ReusedNumbers)
		p.a.Resume()
		assert.ErrorIs(t, stream.SendErr(), fabric.ErrPeerLost)

		require.NoError(t, p.a.Connect(p.b))
		p.converse()
		p.close()
	})
}

func TestAnIdleSurvivorHearsFromTheSuccessor(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := connectedPair(t, profile, 1, onlyEFA)
		d := p.there.Devices[0]
		waiting := receiveOne.Start(p.a, p.b.Token)
		waiting.AwaitStep()
		p.a.Stop()
		p.b.Kill()
		successor := p.there.Start()
		before := d.Counters()
		require.Equal(t, 1, before.ReusedNumbers)
		p.a.Resume()
		assert.ErrorIs(t, waiting.Err(), fabric.ErrPeerLost)
		assert.Greater(t, d.Counters().Receives, before.Receives, "no packet reached the successor")
		assert.Error(t, p.a.ConnectAt(p.b.Token, nil), "the successor answered to its predecessor's address")
		require.NoError(t, p.a.Connect(successor))
	}, extremes...)
}

func TestADeadPeersLatePacketsHarmNobody(t *testing.T) {
	t.Parallel()
	p := connectedPair(t, efatest.Gen2, 1, onlyEFA)
	d := p.there.Devices[0]
	d.Delay(3 * time.Second)
	before := d.Counters().Departures
	stream := lab.StartStream(p.b, p.a, lab.Workload{Sizes: []int{kib}})
	lab.Await(t, "packets are on the wire", func() bool { return d.Counters().Departures > before+1 })
	p.b.Kill()
	d.Delay(0)

	p.b = p.there.Start()
	require.NoError(t, p.b.Connect(p.a))
	conversation := p.startDuplex(lab.Workload{Sizes: []int{kib}})
	lab.Await(t, "the dead peer's packets arrive", func() bool { return d.Counters().Orphans > 0 })
	conversation.advance(mib)
	conversation.finish()
	assert.ErrorIs(t, stream.ReceiveErr(), fabric.ErrPeerLost)
}

func TestAStoppedPeerIsNotLost(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		const timeout = 2 * time.Second
		p := connectedPair(t, profile, 1, onlyEFA, peerTimeout(timeout))
		streams := p.startDuplex(mixed)
		streams.advance(2 * mib)
		p.b.Stop()
		time.Sleep(timeout + timeout/2)
		p.b.Resume()
		streams.advance(4 * mib)
		streams.finish()
		p.close()
	}, extremes...)
}

// flood posts more packets than a device has receives, to a process that is stopped.
func flood(t *testing.T, from node, to *lab.Process, senders []*lab.Process) (streams []*lab.Stream) {
	to.Stop()
	for _, sender := range senders {
		streams = append(streams, lab.StartSending(sender, to, lab.Workload{Sizes: []int{8 * kib}, Count: 400, Window: 400}))
	}
	lab.Await(t, "the receives run out", func() bool { return from.Devices[0].Counters().NotReady > 0 })
	return streams
}

func startSenders(t *testing.T, on node, to *lab.Process, size int) (senders []*lab.Process) {
	for range size {
		sender := on.Start()
		require.NoError(t, sender.Connect(to))
		lab.StartStream(sender, to, lab.Workload{Sizes: []int{8 * kib}, Count: 200, Window: 200}).Finish() // to earn credit
		senders = append(senders, sender)
	}
	return senders
}

func TestExhaustedReceivesLoseNothing(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		const timeout = 2 * time.Second
		p := newPair(t, profile, 1, onlyEFA, peerTimeout(timeout))
		senders := startSenders(t, p.here, p.b, 4)
		streams := flood(t, p.here, p.b, senders)
		time.Sleep(timeout + timeout/2)
		assert.Equal(t, profile.RNRRetry, p.here.Devices[0].Counters().Errors[efatest.NotReady] > 0, "sends that came back")

		// The stopped peer starves no other.
		other := pair{t: t, a: senders[0], b: p.there.Start()}
		require.NoError(t, other.a.Connect(other.b))
		other.converse()

		p.b.Resume()
		for _, stream := range streams {
			stream.StartReceiving()
		}
		for _, stream := range streams {
			stream.Finish()
		}
	}, extremes...)
}

func TestAPeerKilledWithNoReceivesLeftIsLost(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		p := newPair(t, profile, 1, onlyEFA)
		senders := startSenders(t, p.here, p.b, 4)
		flood(t, p.here, p.b, senders)
		p.b.Kill()
		for _, sender := range senders {
			assert.ErrorIs(t, receiveOne.Start(sender, p.b.Token).Err(), fabric.ErrPeerLost)
		}
		lab.Await(t, "the address handles are freed", func() bool { return p.here.Devices[0].Counters().Handles == 0 })
	}, extremes...)
}

func TestASilentPeerIsLostAfterTheTimeout(t *testing.T) {
	onProfiles(t, func(t *testing.T, profile efatest.Profile) {
		const timeout = 2 * time.Second
		p := connectedPair(t, profile, 1, onlyEFA, peerTimeout(timeout))
		stream := lab.StartStream(p.a, p.b, mixed)
		stream.Advance(2 * mib)
		cut := time.Now()
		p.there.Devices[0].Cut()
		err := stream.SendErr()
		assert.ErrorIs(t, err, fabric.ErrPeerLost)
		assert.ErrorContains(t, err, "security group")
		assert.WithinRange(t, time.Now(), cut.Add(timeout/2), cut.Add(timeout+grace))
		assert.ErrorIs(t, stream.ReceiveErr(), fabric.ErrPeerLost)
	}, extremes...)
}
