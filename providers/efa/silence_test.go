//go:build efa

package efa

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/efatest"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

// ranks is how many processes a large instance runs, and more than there are send buffers.
const ranks = 192

func (p pair) connectMany(n int) (ends []*rdmatest.End) {
	for range n {
		dialled, _ := p.a.Connect(p.b.Host)
		ends = append(ends, dialled)
	}
	p.await("the handshakes to complete", func() bool { return p.a.device().ops.Len() == 0 })
	return ends
}

func (p pair) reachesAnother(t *testing.T) {
	other := newHost(t, p.network)
	dialled, accepted := p.a.Connect(other.Host)
	p.a.Await("room for a frame", func() bool { return send(dialled, nil) }, other.Host)
	p.a.Await("another peer's frame", func() bool { return accepted.Frames == 1 }, other.Host)
}

func TestSendsToASilentInstanceStarveNoOther(t *testing.T) {
	p := newPair(t, efatest.Options{Timeout: time.Hour})
	ends := p.connectMany(ranks)
	p.b.nic.Cut()
	for _, e := range ends {
		e.Conn.(provider.Prober).Stuck()
		send(e, nil)
	}
	stuck := 0
	for _, e := range ends {
		if e.Conn.(provider.Prober).Stuck() {
			stuck++
		}
	}
	assert.Equal(t, ranks, stuck, "those that got no buffer are stuck too")
	p.reachesAnother(t)
}

// fill sends until the connections take no more.
func fill(ends ...*rdmatest.End) {
	body := make([]byte, maxBody)
	for _, e := range ends {
		for send(e, body) {
			continue
		}
	}
}

func TestManySilentDevicesStarveNoOther(t *testing.T) {
	p := newPair(t, efatest.Options{Timeout: time.Hour})
	var ends []*rdmatest.End
	var nics []*efatest.Device
	for range 40 {
		h := newHost(t, p.network)
		dialled, _ := p.a.Connect(h.Host)
		ends, nics = append(ends, dialled), append(nics, h.nic)
	}
	alone := p.a.nic.Counters().RegisteredBytes
	for _, nic := range nics {
		nic.Cut()
	}
	fill(ends...)
	require.False(t, send(p.from, nil), "the silent devices hold every buffer")
	p.reachesAnother(t)

	for _, nic := range nics {
		nic.Mend()
	}
	p.a.Await("the added buffers to be freed", func() bool { return p.a.nic.Counters().RegisteredBytes == alone })
}

// This device keeps a send to a stopped peer for ever.
func TestStoppedPeersStarveNoOtherOnTheirInstance(t *testing.T) {
	p := newPair(t, efatest.Options{Profile: efatest.Gen0})
	healthy := rdmatest.Open(t, Provider{}, nil)
	from, to := p.a.Connect(healthy)
	ends := p.connectMany(40)
	p.a.Await("the stopped peer to hold a buffer of each connection", func() bool {
		fill(ends...)
		return p.b.nic.Counters().Receives >= receiveBuffers+len(ends) && p.a.nic.Counters().NotReady > len(ends)
	})
	for sent := range 100 {
		p.a.Await("room for a frame", func() bool { fill(ends...); return send(from, make([]byte, maxBody)) }, healthy)
		p.a.Await("the frame", func() bool { return to.Frames > sent }, healthy)
	}
}

func TestReadsFromASilentInstanceStarveNoOther(t *testing.T) {
	p := newPair(t, efatest.Options{Profile: efatest.Gen1, Timeout: time.Hour})
	buf := make([]byte, transferDepth*efatest.Gen1.MaxRDMA)
	key, ok := p.to.Conn.(provider.Direct).Expose(buf)
	require.True(t, ok)
	ends := p.connectMany(ranks)
	p.b.nic.Cut()
	for _, e := range ends {
		e.Conn.(provider.Direct).Read(buf, key, 1)
	}
	p.reachesAnother(t)
}

// When an instance fails, the engine tries every one of its devices for each of its ranks.
func TestDialsToSilentDevicesStarveNoOther(t *testing.T) {
	p := newPair(t, efatest.Options{Timeout: time.Hour})
	instance := p.network.AddInstance(maxDevices)
	instance.Enter()
	instance.Block()
	for _, rail := range rdmatest.Open(t, Provider{}, nil).Rails() {
		for range ranks {
			p.a.Call(rail)
		}
	}
	p.reachesAnother(t)
}

func TestOneTimeoutEndsEveryDialToTheDevice(t *testing.T) {
	p := newPair(t, efatest.Options{})
	other := newHost(t, p.network)
	other.nic.Cut()
	var last *rdmatest.End
	for range ranks {
		last = p.a.Call(other.Rails()[0])
	}
	p.a.Await("Down", func() bool { return last.Err != nil })
	assert.ErrorIs(t, last.Err, unreachable)
	assert.Equal(t, 1, p.a.nic.Counters().Errors[efatest.Unreachable])
}

func TestAClosedConnectionGivesUpOnAStoppedPeer(t *testing.T) {
	p := newPair(t, efatest.Options{})
	p.a.Await("the peer's receives to run out", func() bool {
		send(p.from, nil)
		return p.from.Conn.(*conn).backingOff
	})
	p.from.Close()
	p.a.Await("its handle to be freed", func() bool { return len(p.a.device().handles) == 0 })

	require.True(t, send(p.to, nil))
	p.await("the peer to find out", func() bool { return p.to.Err != nil })
}

func TestUnknownSendersThatTakeNoAnswerCostABoundedAmount(t *testing.T) {
	const dials, most = 1500, 1024
	for name, predecessor := range map[string]bool{"accepted and closed": false, "refused": true} {
		t.Run(name, func(t *testing.T) {
			network := efatest.New(t, efatest.Options{Timeout: time.Hour})
			dialler, h := newHost(t, network), newHost(t, network)
			rail := h.Rails()[0]
			if predecessor {
				h.Shutdown()
				h.Host = rdmatest.Open(t, Provider{}, nil)
			}
			h.nic.Delay(time.Hour) // so that no answer finishes
			for range dials {
				dialler.Call(rail)
			}
			dialler.Await("every request", func() bool { return h.nic.Counters().Receives == dials }, h.Host)
			h.Await("the limit to be reached", func() bool { return len(h.device().conns) >= most && !h.Poll(true) })
			for _, c := range h.device().conns {
				if c.stage == open {
					c.sink.(*rdmatest.End).Close() // as the engine does to its oldest pending handshakes
				}
			}
			assert.Equal(t, most, len(h.device().conns))
		})
	}
}
