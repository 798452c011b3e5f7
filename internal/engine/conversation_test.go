package engine

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

// These are about who is talking: a conversation is never mixed up with another.

// A talk checks that each Peer hears one Peer of the other side, from its first message on.
type talk struct {
	t           *testing.T
	seed        uint64
	ends        [2]*Endpoint
	sent, heard map[*Peer]uint64
	speaker     map[*Peer]uint64 // by its session
}

func (k *talk) peer(side int) *Peer {
	p, err := k.ends[side].peerOf(k.ends[1-side].host.Addr)
	require.NoError(k.t, err)
	return p
}

func (k *talk) say(side int) {
	p := k.peer(side)
	p.PostSend(0, k.sent[p], wire.AppendUint64(nil, p.session.Ours))
	k.sent[p]++
}

func (k *talk) listen() {
	for _, e := range k.ends {
		for _, entry := range e.matcher.messages.All() {
			if m := entry.Value; m.transfer == 0 {
				session := binary.LittleEndian.Uint64(m.body)
				if k.heard[m.from] == 0 {
					k.speaker[m.from] = session
				}
				require.Equal(k.t, [2]uint64{k.speaker[m.from], k.heard[m.from]}, [2]uint64{session, entry.Tag}, "seed %d", k.seed)
				k.heard[m.from]++
			}
		}
		e.matcher.dropAll()
	}
}

func (k *talk) run(step func(time.Duration)) {
	rng := rand.New(rand.NewPCG(k.seed, 1))
	k.sent, k.heard, k.speaker = map[*Peer]uint64{}, map[*Peer]uint64{}, map[*Peer]uint64{}
	for range 300 {
		switch side, n := rng.IntN(2), rng.IntN(40); {
		case n == 0:
			k.peer(side).end(errs.ErrPeerLost)
		case n < 12:
			k.say(side)
		}
		step(time.Duration(1) << (14 + rng.IntN(8)))
		k.listen()
	}
	for range 100 {
		step(20 * time.Millisecond)
	}
	k.say(0)
	for range 100 {
		step(20 * time.Millisecond)
		k.listen()
	}
	require.Positive(k.t, k.sent[k.peer(0)], "seed %d: the last conversation ended by itself", k.seed)
	require.Equal(k.t, k.sent[k.peer(0)], k.heard[k.peer(1)], "seed %d", k.seed)
	for p := range k.sent {
		require.NotErrorIs(k.t, p.err, errs.ErrProtocol, "seed %d", k.seed)
	}
}

func TestEitherSideMayStartAfreshAtAnyMoment(t *testing.T) {
	for seed := range *simSeeds / 20 {
		s := newSim(t, seed)
		for _, w := range s.net.wires { // so that one rail's handshake can come long after another's
			w.delay <<= s.rng.IntN(8)
		}
		(&talk{t: t, seed: seed, ends: [2]*Endpoint{s.hosts[0].e, s.hosts[1].e}}).run(func(by time.Duration) {
			s.net.now += by
			s.hosts[0].e.step()
			s.hosts[1].e.step()
		})
		d := newDuo(t, seed, seed%3 == 0)
		(&talk{t: t, seed: seed, ends: d.ends}).run(d.step)
	}
}

// A handshake can be under way on one rail while another tells of a fresh start.
func TestAHandshakeFromAnotherConversationMakesNoPath(t *testing.T) {
	for name, c := range map[string]struct {
		side    int
		offBy   uint64 // from the handshake's session, the one that this side has learnt of
		dialler error  // why it ends
	}{
		"an old dial":     {side: 1, offBy: 1, dialler: errs.ErrSessionEnded},
		"an old welcome":  {side: 0, offBy: 1},
		"a newer welcome": {side: 0, offBy: math.MaxUint64, dialler: errs.ErrSessionEnded},
	} {
		d := newDuo(t, 1, true)
		for side, p := range d.peers { // so that there is an older session than theirs
			p.end(errs.ErrClosed)
			d.meet(side)
		}
		p := d.peers[0]
		p.start()
		awaitsWelcome := func(c *failover.Conn) bool { return !c.Closed() && sinkOf(c).handshake.Awaits == wire.Welcome }
		for !slices.ContainsFunc(p.paths.Connector.Pending(), awaitsWelcome) {
			d.step(10 * time.Microsecond)
		}
		dial := p.paths.Connector.Pending()[0]
		d.peers[c.side].session.Theirs = d.peers[1-c.side].session.Ours + c.offBy
		for !dial.Established() && !dial.Closed() {
			d.step(10 * time.Microsecond)
		}
		assert.True(t, dial.Closed(), name)
		assert.ErrorIs(t, p.err, c.dialler, name)
	}
}

func TestCrossingDialsLeaveOneLosslessPath(t *testing.T) {
	for seed := range uint64(50) {
		d := newDuo(t, seed, false)
		d.peers[0].start()
		for step := range uint64(300) {
			if step == seed%25 {
				d.peers[1].start()
			}
			d.step(20 * time.Microsecond)
		}
		d.pass(100 * time.Millisecond)
		for _, p := range d.peers {
			require.NoError(t, p.err, "seed %d", seed)
			require.Len(t, p.paths.Conns, 1, "seed %d", seed)
			require.True(t, p.paths.Primary.Lossless, "seed %d", seed)
		}
	}
}

func TestAnotherEndpointAtTheAddressIsNotThePeer(t *testing.T) {
	d := newDuo(t, 1, false)
	predecessor := d.ends[1].Addr()
	predecessor.ID[15]++
	p, err := d.ends[0].Peer(address.Target{Address: predecessor})
	require.NoError(t, err)
	err = d.await(t, p.startConnect(predecessor.Secret))
	assert.ErrorIs(t, err, errs.ErrPeerLost)
	assert.ErrorContains(t, err, "another endpoint has its address")
}

func (h *simHost) acceptUnproven() (*simConn, *conn) {
	network := h.e.host.Ports[0].Driver.(*simPort)
	driver := &simConn{port: network, wire: network.net.wires[0]}
	return driver, h.e.unproven.accept(h.e.host.Ports[0], driver)
}

func TestAnEmptyKeyIsNoKey(t *testing.T) {
	conn, stranger := newSim(t, 1).hosts[0].acceptUnproven()
	var head provider.Head
	header := wire.Header{Kind: wire.Hello, A: wire.Magic, B: wire.Version}
	header.Encode(&head)
	stranger.Frame(&head, helloOf(provider.ID{9}, provider.ID{}, nil))
	require.Len(t, conn.out, 1)
	header.Decode(&conn.out[0].head)
	assert.Equal(t, wire.Header{Kind: wire.Refuse, A: uint64(handshake.NoKey), B: wire.Version}, header)
}

func TestCloseHangsUpOnStrangers(t *testing.T) {
	h := newSim(t, 1).hosts[0]
	conn, _ := h.acceptUnproven()
	h.e.startClose()
	require.NoError(t, h.e.finishClose())
	assert.True(t, conn.closed)
}

func TestAMessageThatDiedWithItsSenderFailsOnlyAReceiveFromIt(t *testing.T) {
	for _, named := range []bool{false, true} {
		r, a, b := newRig(t)
		a.PostSend(0, 1, simBytes)
		a.PostSend(0, 1, []byte("whole"))
		r.settle()
		sinkOf(b.paths.Primary).Down(provider.ErrGone)

		selector := Selector{Tag: 1}
		if named {
			selector.From = b
			_, err := r.outcome(b.e.PostRecv(selector, make([]byte, len(simBytes))))
			require.ErrorIs(t, err, errs.ErrPeerLost)
		}
		got := make([]byte, 5)
		r.succeed(b.e.PostRecv(selector, got))
		assert.Equal(t, "whole", string(got))
	}
}

func TestAProofThatComesAfterItsConversationMakesNoPeer(t *testing.T) {
	s := newSim(t, 1, func(n *simNet, _ *Config) {
		n.reorder, n.wires = false, []*simWire{{delay: 50 * time.Microsecond}, {delay: 50 * time.Microsecond}}
	})
	client, server := s.hosts[0], s.hosts[1]
	client.peer.PostSend(0, 1, []byte("left behind"))
	var late *simFrame
	var lateConn *simConn
	s.until("a proof on each rail", func() bool {
		conns := s.net.hosts[0].conns
		if len(conns) == 2 && len(conns[1].out) > 0 && wire.Kind(conns[1].out[0].head[0]) == wire.Proof {
			late, lateConn, conns[1].out = conns[1].out[0], conns[1].other, nil
		}
		return late != nil
	})
	lateConn.down = true // so that it does not hear the hang-up
	client.peer.closer.start()
	client.closing = client.e.newOp(closeOp, nil, nil) // which lets the peer end
	s.until("the goodbye", func() bool { return server.peer.err != nil })

	lateConn.sink.Frame(&late.head, late.body)
	p, err := server.e.Peer(address.Target{Address: client.e.Addr()})
	require.NoError(t, err)
	assert.Same(t, server.peer, p)
	assert.Empty(t, server.e.peers.list)
}
