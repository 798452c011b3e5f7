//go:build !rdmavm

package verbs

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
	"github.com/weft-fabric/weft/internal/testutil/verbstest"
)

// A station is a port on a host of its own, which has one adapter.
type station struct {
	*rdmatest.Host
	nic *verbstest.Adapter
}

func newStation(t *testing.T, f *verbstest.Fabric, p Provider, partitions ...uint16) station {
	host := f.AddHost(1)
	if partitions != nil {
		host.Adapters[0].SetPartitions(partitions...)
	}
	return station{rdmatest.Open(t, p.On(host), nil), host.Adapters[0]}
}

func (s station) device() *device { return s.Port.(*port).devices[0] }

var fullBody = make([]byte, maxBody)

func send(e *rdmatest.End, body []byte) bool {
	defer e.Flush()
	return e.Send(new(provider.Head), body)
}

// fill sends until the connection takes no more.
func fill(e *rdmatest.End) (sent int) {
	for send(e, fullBody) {
		sent++
	}
	return sent
}

func (s station) stream(from, to *rdmatest.End, peer station, frames int) {
	sent := to.Frames
	want := sent + frames
	s.Await("a stream of frames", func() bool {
		for sent < want && send(from, fullBody) {
			sent++
		}
		return to.Frames == want
	}, peer.Host)
}

func TestTheFirstFullPartitionIsUsed(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	a, b := newStation(t, f, Provider{}, 0x7fff, 0, 0x8005, 0x8006), newStation(t, f, Provider{}, 0x7fff, 0x8005)
	from, to := a.Connect(b.Host)
	a.stream(from, to, b, 1)
	assert.EqualValues(t, 2, a.nic.Counters().Link.Partition)

	chosen := newStation(t, f, Provider{PartitionKey: new(6)}, 0x8005, 0x0006)
	assert.ErrorContains(t, chosen.Try(b.Rails()[0], b.Host), "limited member of partition 0x6")
	b.nic.SetPartitions(0x7fff, 0, 0x8006)
	b.Await("the new table", func() bool { return b.device().managers[0].localPort.Load().partition.key == 0x8006 })
	assert.NoError(t, chosen.Try(b.Rails()[0], b.Host))

	_, err := Provider{PartitionKey: new(7)}.On(f.AddHost(1)).Open(nil, provider.Options{})
	assert.ErrorContains(t, err, "unset WEFT_VERBS_PKEY")
}

func TestTheClassLevelTimeoutAndOrderingReachTheDevice(t *testing.T) {
	f := verbstest.New(t, verbstest.Options{})
	host := f.AddHost(1)
	host.Adapters[0].SetTrafficClass(106)
	a, b := rdmatest.Open(t, Provider{}.On(host), nil), newStation(t, f, Provider{TrafficClass: new(41), ServiceLevel: new(3), Timeout: new(20)})
	a.Connect(b.Host)
	got := func(nic *verbstest.Adapter) []uint8 {
		link := nic.Counters().Link
		return []uint8{link.Route.TrafficClass, link.Route.ServiceLevel, link.AckTimeout}
	}
	assert.Equal(t, []uint8{106, 0, 16}, got(host.Adapters[0]))
	assert.Equal(t, []uint8{41, 3, 20}, got(b.nic))
	assert.NotZero(t, b.nic.Counters().Access&rdma.RelaxedOrdering)
}

func TestBusySendersAlwaysFindAReceive(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	hub, random := newStation(t, f, Provider{}), rand.New(rand.NewPCG(1, 0))
	var senders []station
	var from, to []*rdmatest.End
	for range busySenders {
		s := newStation(t, f, Provider{})
		dialled, accepted := s.Connect(hub.Host)
		senders, from, to = append(senders, s), append(from, dialled), append(to, accepted)
	}
	sent, borrowed := make([]int, busySenders), map[*conn]bool{}
	for range 6000 {
		i := random.IntN(busySenders)
		senders[i].Poll(true)
		sent[i] += fill(from[i])
		if random.IntN(8) == 0 { // so the hub is the slower
			hub.Poll(true)
			send(to[i], nil)
		}
		for _, c := range hub.device().borrowers {
			borrowed[c] = true
		}
	}
	for i, s := range senders {
		hub.Await("every frame", func() bool { return to[i].Frames == sent[i] }, s.Host)
		assert.Greater(t, sent[i], 100)
		assert.Zero(t, s.nic.Counters().NotReady)
	}
	assert.Greater(t, len(borrowed), 2*maxLoans, "the loans go round")
}

func TestStoppedPeersKeepNoLoanFromOthers(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	hub, stopped, healthy := newStation(t, f, Provider{}), newStation(t, f, Provider{}), newStation(t, f, Provider{})
	borrow := func(s station, from, to *rdmatest.End) {
		hub.Await("a loan", func() bool {
			fill(from)
			return to.Conn.(*conn).loan == lent
		}, s.Host)
	}
	var holder, held *rdmatest.End
	for range maxLoans {
		holder, held = stopped.Connect(hub.Host)
		borrow(stopped, holder, held)
	}
	require.Len(t, hub.device().borrowers, maxLoans)
	for range maxLoans {
		from, to := healthy.Connect(hub.Host)
		borrow(healthy, from, to)
	}
	require.Equal(t, recalled, held.Conn.(*conn).loan)
	borrow(stopped, holder, held) // once it runs again
}

func TestAnExchangeOfRepliesSendsNothingElse(t *testing.T) {
	f := verbstest.New(t, verbstest.Options{})
	a, b := newStation(t, f, Provider{}), newStation(t, f, Provider{})
	from, to := a.Connect(b.Host)
	const greeting, rounds = 1, 100
	for range rounds {
		a.stream(from, to, b, 1)
		b.stream(to, from, a, 1)
	}
	assert.Equal(t, greeting+rounds, a.nic.Counters().Sends)
	assert.Equal(t, greeting+rounds, b.nic.Counters().Sends)
}

// One stopped process with this many connections has no receive for most of them, so their sends stay with the device.
func TestStoppedPeersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	a, stopped, healthy := newStation(t, f, Provider{}), newStation(t, f, Provider{}), newStation(t, f, Provider{})
	from, to := a.Connect(healthy.Host)
	var ours, theirs []*rdmatest.End
	for range 200 {
		dialled, accepted := a.Connect(stopped.Host)
		ours, theirs = append(ours, dialled), append(theirs, accepted)
	}
	a.Await("the greetings", func() bool { return a.device().inFlight == 0 && !a.Poll(true) }, stopped.Host)
	a.device().maxWork = sendBuffers // as if there were thousands
	regions, sent := a.nic.Counters().Regions, make([]int, len(ours))
	a.Await("most to be stalled", func() bool {
		for i, e := range ours {
			sent[i] += fill(e)
		}
		return a.nic.Counters().NotReady > 2*sendBuffers
	})
	a.stream(from, to, healthy, 200)
	assert.Positive(t, a.nic.Counters().Resizes)

	for i, e := range theirs {
		a.Await("the frames that waited", func() bool { return e.Frames == sent[i] }, stopped.Host)
	}
	a.Await("the added buffers to be freed", func() bool { return a.nic.Counters().Regions == regions })
}

func TestAPeerThatGrantsNoCreditIsProbed(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{})
	a, b := newStation(t, f, Provider{Timeout: new(10)}), newStation(t, f, Provider{})
	from, _ := a.Connect(b.Host)
	assert.Equal(t, ownCredit, fill(from))
	a.Await("probes", func() bool { return a.nic.Counters().Probes >= 2 })
	require.NoError(t, from.Err, "it is only stopped")
	b.nic.SetCut(true)
	a.Await("Down", func() bool { return from.Err != nil })
}

func TestLostReceivesAreReplaced(t *testing.T) {
	t.Parallel()
	f := verbstest.New(t, verbstest.Options{Vendor: rdma.SoftRoCE})
	a, b := newStation(t, f, Provider{}), newStation(t, f, Provider{})
	from, to := a.Connect(b.Host)
	for range 2 {
		failing, _ := a.Connect(b.Host)
		b.nic.LoseReceives(receiveBuffers * 3 / 4)
		require.Less(t, b.nic.PostedReceives(), receiveBuffers/2)
		failing.Close()
		a.Await("every receive to be back", func() bool {
			a.stream(from, to, b, 1)
			b.Poll(true)
			return b.nic.PostedReceives() == receiveBuffers
		})
	}
}

type countingWaiter struct {
	common.WaitEntry
	resumed int
}

func (w *countingWaiter) Resume() { w.resumed++ }

// A receive for an unknown queue pair runs the calls of every device, and any of them may add buffers.
func TestCallsThatRunInMidPollResumeOtherDevices(t *testing.T) {
	f := verbstest.New(t, verbstest.Options{})
	a, b := rdmatest.Open(t, Provider{}.On(f.AddHost(2)), nil), newStation(t, f, Provider{})
	from, to := b.Connect(a)
	a.Await("the greetings", func() bool { return !a.Poll(true) && !b.Poll(true) })
	p, waiter := a.Port.(*port), new(countingWaiter)
	busy, idle := p.devices[0], p.devices[1]
	qp := to.Conn.(*conn).qp
	delete(busy.conns, qp)
	p.devices[0], p.devices[1] = idle, busy
	p.calls.Post(func() {
		p.calls.Post(func() {
			busy.conns[qp] = to.Conn.(*conn)
			idle.waiters.Add(waiter)
		})
	})
	require.True(t, send(from, nil))
	for range 3 {
		a.Poll(true)
	}
	require.Equal(t, 1, to.Frames)
	assert.Equal(t, 1, waiter.resumed)
}
