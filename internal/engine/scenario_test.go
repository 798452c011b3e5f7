package engine

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// These are situations that random schedules are unlikely to reach.

// A losslessPort is a simPort that claims what shared memory does.
type losslessPort struct {
	*simPort
	cannotDial bool
	_          []int // a Port need not be comparable
}

func (p losslessPort) Name() string { return "lossless" }

func (p losslessPort) Open(host provider.Host, _ provider.Options) (provider.Port, error) {
	p.host = host
	return p, nil
}

func (p losslessPort) Traits() provider.Traits {
	return provider.Traits{Class: provider.Memory, MaxBody: provider.MinBody, Lossless: true}
}

func (p losslessPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	if p.cannotDial {
		return nil, errors.New("out of descriptors")
	}
	return p.simPort.Dial(local, remote, sink)
}

// A duo is two endpoints that share a lossless network and an ordinary one.
type duo struct {
	lossless, lossy *simNet
	ends            [2]*Endpoint
	peers           [2]*Peer
}

func newDuo(t *testing.T, seed uint64, firstCannotDialLossless bool) *duo {
	rng, log := rand.New(rand.NewPCG(seed, 0)), slog.New(slog.DiscardHandler)
	d := &duo{lossless: &simNet{rng: rng}, lossy: &simNet{rng: rng}}
	for _, n := range []*simNet{d.lossless, d.lossy} {
		n.wires = []*simWire{{delay: time.Duration(20+rng.IntN(300)) * time.Microsecond}}
		n.hosts = [2]*simPort{{net: n}, {net: n, side: 1}}
	}
	for side := range d.ends {
		var err error
		d.ends[side], err = open(Config{
			Providers: []Candidate{
				{Provider: losslessPort{simPort: d.lossless.hosts[side], cannotDial: side == 0 && firstCannotDialLossless}, Log: log},
				{Provider: d.lossy.hosts[side], Log: log},
			},
			PeerTimeout: 30 * time.Second, Linger: 20 * time.Millisecond, UnmatchedBudget: 8 << 20, Log: log,
		}, simSecrets[(uint64(side)+seed)%2], nil, func() time.Duration { return d.lossy.now })
		require.NoError(t, err)
	}
	d.meet(0)
	d.meet(1)
	return d
}

// connectedDuo has only the ordinary network, on which the first side has dialled.
func connectedDuo(t *testing.T, direct bool) *duo {
	d := newDuo(t, 1, true)
	d.lossy.direct, d.lossless.wires[0].silent = direct, [2]bool{true, true}
	require.NoError(t, d.await(t, d.peers[0].startConnect(d.peers[0].paths.Connector.Addr.Secret)))
	d.pass(100 * time.Millisecond)
	return d
}

func (d *duo) meet(side int) *Peer {
	d.peers[side], _ = d.ends[side].Peer(address.Target{Address: d.ends[1-side].Addr()})
	return d.peers[side]
}

func (d *duo) step(by time.Duration) {
	d.lossy.now += by
	d.lossless.now += by
	for _, e := range d.ends {
		e.step()
	}
}

func (d *duo) pass(span time.Duration) {
	for range span / time.Millisecond {
		d.step(time.Millisecond)
	}
}

func (d *duo) await(t *testing.T, o *op) error {
	for deadline := d.lossy.now + time.Minute; o.pending; d.step(time.Millisecond) {
		require.Less(t, d.lossy.now, deadline)
	}
	_, err := o.outcome()
	return err
}

func TestALosslessPathCanJoinOneThatHoldsFrames(t *testing.T) {
	mixed := 0
	for seed := range uint64(200) {
		d := newDuo(t, seed, true)
		var sent, got [2]uint64
		for step := range 1500 {
			d.step(20 * time.Microsecond)
			for side, p := range d.peers {
				for _, c := range d.lossy.hosts[side].conns {
					c.reset = c.reset || step == 400
				}
				if step%5 == 0 && (side == 0 || p.paths.Connector.Connected()) {
					p.PostSend(0, sent[side], nil)
					sent[side]++
				}
				for _, entry := range p.e.matcher.messages.All() {
					require.Equal(t, got[side], entry.Tag, "seed %d", seed)
					got[side]++
				}
				p.e.matcher.dropAll()
				require.NoError(t, p.err, "seed %d", seed)
				mixed += max(0, len(p.paths.Conns)-1)
			}
		}
	}
	assert.Positive(t, mixed)
}

func TestALosslessPathTakesOverFramesThatAreStuck(t *testing.T) {
	d := connectedDuo(t, false)
	d.lossy.wires[0].silent, d.lossless.wires[0].silent = [2]bool{true, true}, [2]bool{}
	receive := d.ends[1].PostRecv(Selector{}, nil)
	require.NoError(t, d.await(t, d.peers[0].PostSend(0, 0, nil).op))
	d.peers[1].paths.Connector.Start()
	d.pass(10 * time.Millisecond)
	require.True(t, d.peers[0].paths.Primary.Lossless)
	assert.False(t, receive.pending())
}

func TestAFrameFitsEveryPathThatCouldTakeOver(t *testing.T) {
	d := newDuo(t, 1, true)
	roomy := d.ends[0].host.Ports[1]
	roomy.Traits.MaxBody *= 8
	require.NoError(t, d.await(t, d.peers[0].startConnect(d.peers[0].paths.Connector.Addr.Secret)))
	require.Same(t, roomy, d.peers[0].paths.Primary.Port)
	assert.Equal(t, provider.MinBody, d.peers[0].EagerLimit())
}

func TestCloseOutwaitsAnOutageToSayThatItHasAMessage(t *testing.T) {
	d := connectedDuo(t, false)
	send := d.peers[0].PostSendSync(0, 0, simBytes[:100])
	require.NoError(t, d.await(t, d.ends[1].PostRecv(Selector{}, make([]byte, 100)).op))
	d.lossy.wires[0].silent = [2]bool{true, true}
	closed := d.peers[1].closer.start()
	d.pass(3 * goodbyeTimeout)
	require.True(t, send.pending())
	d.lossy.wires[0].silent = [2]bool{}
	assert.NoError(t, d.await(t, send.op))
	assert.NoError(t, d.await(t, closed))
}

func TestAPeerIsNotBlamedForOurOwnPause(t *testing.T) {
	d := connectedDuo(t, false)
	d.lossy.wires[0].silent = [2]bool{true, true}
	d.pass(5 * time.Second)
	require.Equal(t, failover.Suspect, d.peers[0].paths.Describe()[0].State, "the outage has been noticed")
	d.step(2 * d.ends[0].config.PeerTimeout)
	d.lossy.wires[0].silent = [2]bool{}
	assert.NoError(t, d.await(t, d.peers[0].PostSend(0, 0, nil).op))
	assert.NoError(t, d.await(t, d.peers[0].out.startFlush()))
}

func TestAStoppedPeerIsNotLostEvenIfItsConnectionIs(t *testing.T) {
	for _, reset := range []bool{false, true} {
		d := connectedDuo(t, false)
		p := d.peers[0]
		d.lossy.hosts[0].conns[0].reset = reset
		send := p.PostSendSync(0, 0, nil)
		for end := d.lossy.now + 2*p.e.config.PeerTimeout; d.lossy.now < end; d.lossy.now += 20 * time.Millisecond {
			p.e.step()
		}
		require.Equal(t, reset, len(p.paths.Conns) == 0)
		d.ends[1].PostRecv(Selector{}, nil)
		assert.NoError(t, d.await(t, send.op), "reset: %v", reset)
	}
}

func TestCloseOutwaitsLingerForAMessageThatIsMoving(t *testing.T) {
	d := newDuo(t, 1, false)
	receive := d.ends[1].PostRecv(Selector{}, make([]byte, 8<<20))
	d.peers[0].PostSend(0, 0, make([]byte, 8<<20))
	require.NoError(t, d.await(t, d.peers[0].closer.start()))
	assert.Greater(t, d.lossy.now, 5*d.ends[0].config.Linger)
	assert.NoError(t, d.peers[0].loss.takeReport())
	assert.NoError(t, d.await(t, receive.op))
}

func TestCloseReportsWhatADeadPeerNeverReadFromALosslessPath(t *testing.T) {
	for _, read := range []bool{false, true} {
		d := newDuo(t, 1, false)
		p := d.peers[0]
		require.NoError(t, d.await(t, p.startConnect(p.paths.Connector.Addr.Secret)))
		require.NoError(t, d.await(t, p.PostSend(0, 0, nil).op))
		for i := 0; read && i < 20; i++ {
			d.step(time.Millisecond)
		}
		sinkOf(p.paths.Primary).Down(provider.ErrGone)
		if err := p.loss.takeReport(); read {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, errs.ErrPeerLost)
		}
	}
}

func TestFlushAndCloseReportWhatALostPeerNeverAcknowledged(t *testing.T) {
	d := connectedDuo(t, false)
	p := d.peers[0]
	d.lossy.wires[0].silent = [2]bool{true, true}
	require.NoError(t, d.await(t, p.PostSend(0, 0, nil).op))
	assert.ErrorIs(t, d.await(t, p.out.startFlush()), errs.ErrPeerLost)
	assert.ErrorContains(t, p.loss.takeReport(), "up to 1 messages may not have been delivered")
}

func TestALossCountsEachMessageOfABundle(t *testing.T) {
	d := connectedDuo(t, false)
	p := d.peers[0]
	d.lossy.wires[0].silent = [2]bool{true, true}
	for size := range 30 {
		p.e.newOp(sendOp, p, nil).free() // only a post that finds an op to reuse joins a bundle
		p.PostSend(0, 0, simBytes[:size])
	}
	p.e.Push()
	require.Equal(t, 3, p.stream.Kept(), "the first goes alone, and the others in two bundles")
	assert.ErrorIs(t, d.await(t, p.out.startFlush()), errs.ErrPeerLost)
	assert.ErrorContains(t, p.loss.takeReport(), "up to 30 messages may not have been delivered")
}

func TestComingBackAgainAndAgainDoesNotBeatTheBudget(t *testing.T) {
	d := newDuo(t, 1, false)
	server := d.ends[1]
	visit := func(messages int) error {
		p := d.meet(0)
		require.NoError(t, d.await(t, p.startConnect(p.paths.Connector.Addr.Secret)))
		for range messages {
			p.PostSend(0, 0, simBytes[:4096])
		}
		require.NoError(t, d.await(t, p.closer.start()))
		d.pass(2 * time.Millisecond)
		return p.loss.takeReport()
	}
	for !server.budget.Overdrawn() {
		require.NoError(t, visit(40))
	}
	full := server.budget.Lent()
	require.LessOrEqual(t, full, server.config.UnmatchedBudget+credit.MaxOverdraft+2*credit.Floor)
	for range 10 {
		assert.ErrorContains(t, visit(40), "40 messages may not have been delivered")
		assert.Equal(t, full, server.budget.Lent())
	}
	awaited := server.PostRecv(Selector{Tag: 1}, make([]byte, 8))
	d.meet(0).PostSend(0, 1, simBytes[:8])
	assert.NoError(t, d.await(t, awaited.op))

	server.matcher.dropAll()
	d.pass(2 * creditReview)
	assert.NoError(t, visit(40))
}

func TestASenderResumesWhenAnotherPeersFloodIsDrained(t *testing.T) {
	d := newDuo(t, 1, false)
	other := credit.NewReceiver(d.ends[1].budget)
	other.Hold(d.ends[1].config.UnmatchedBudget)
	other.Close(0)

	for range 2000 {
		d.peers[0].PostSend(0, 0, nil)
	}
	for range 2000 {
		d.step(time.Millisecond)
	}
	require.NotNil(t, d.peers[0].out.queued.front(), "the sender should have stalled")
	other.Release(other.Held())
	assert.NoError(t, d.await(t, d.peers[0].PostSend(0, 1, nil).op))
}

func TestAnIdlePeerIsLostOnlyWhenItsNetworkIs(t *testing.T) {
	d := newDuo(t, 1, true)
	p, timeout := d.peers[0], d.ends[0].config.PeerTimeout
	require.NoError(t, d.await(t, p.startConnect(p.paths.Connector.Addr.Secret)))
	for i := range 200 {
		p.e.newPeer(address.Address{ID: provider.ID{9, byte(i)}})
	}
	d.lossless.wires[0].silent = [2]bool{true, true}
	for end := d.lossy.now + 2*timeout; d.lossy.now < end; {
		d.step(10 * time.Millisecond)
		pinged := slices.ContainsFunc(p.paths.Primary.Driver.(*simConn).out, func(f *simFrame) bool { return wire.Kind(f.head[0]) == wire.Ping })
		require.False(t, d.lossy.now > end-timeout && pinged, "an idle peer was pinged")
	}
	require.NoError(t, p.err)

	d.lossy.wires[0].silent = [2]bool{true, true}
	cutAt := d.lossy.now
	for p.err == nil && d.lossy.now < cutAt+2*timeout {
		d.step(10 * time.Millisecond)
	}
	assert.ErrorIs(t, p.err, errs.ErrPeerLost)
	assert.GreaterOrEqual(t, d.lossy.now-cutAt, timeout)
	assert.Less(t, d.lossy.now-cutAt, timeout+timeout/8+time.Second)
}

func TestAPathKeepsItsHistoryWhenRedialsCross(t *testing.T) {
	for seed := range uint64(100) {
		s := connectedSim(t, seed)
		s.net.reorder = true
		settled := func() bool {
			return !slices.ContainsFunc(s.hosts[:], func(h *simHost) bool {
				return len(h.peer.paths.Conns) != len(s.net.wires) || len(h.peer.paths.Connector.Pending()) > 0
			})
		}
		s.until("every rail", settled)
		for _, port := range s.net.hosts {
			for _, c := range port.conns {
				c.reset = true
			}
		}
		s.until("the reset", func() bool { return !settled() })
		s.until("every rail again", settled)
		for _, h := range s.hosts {
			for _, path := range h.peer.paths.Describe() {
				require.Positive(t, path.Failovers, "seed %d", seed)
			}
		}
	}
}

func TestAnotherProgramOnADeadPeersPortIsNotWaitedFor(t *testing.T) {
	d := newDuo(t, 1, true)
	p, timeout := d.peers[0], d.ends[0].config.PeerTimeout
	connect, resets := p.startConnect(p.paths.Connector.Addr.Secret), 0
	for ; connect.pending; d.lossy.now += 50 * time.Millisecond {
		require.Less(t, d.lossy.now, 2*timeout)
		for _, c := range d.lossy.hosts[0].conns {
			if d.lossy.now%(2*time.Second) == 0 && c.other != nil { // it drops idle connections
				c.reset = true
				resets++
			}
		}
		p.e.step()
	}
	assert.Greater(t, resets, 10)
	assert.ErrorIs(t, p.err, errs.ErrPeerLost)
}

func TestOurOwnCloseTellsNobodyOfAFailedSend(t *testing.T) {
	d := connectedDuo(t, false)
	p := d.peers[0]
	declined := p.PostSendSync(OpenedSpace, 0, nil)
	d.pass(10 * time.Millisecond)
	require.False(t, declined.pending())
	require.NoError(t, d.await(t, p.closer.start()))
	require.ErrorIs(t, p.Err(), errs.ErrClosed)
	assert.ErrorIs(t, p.loss.takeReport(), errs.ErrPeerClosed)
}

func TestAReceiveFromAnyoneSaysWhoseMemoryFaulted(t *testing.T) {
	d := connectedDuo(t, false)
	d.peers[0].PostSend(0, 7, badMemory)
	receive := d.ends[1].PostRecv(Selector{Ignore: ^uint64(0)}, make([]byte, len(badMemory)))
	d.pass(10 * time.Millisecond)
	require.False(t, receive.pending())
	status, err := receive.op.outcome()
	assert.ErrorIs(t, err, errs.ErrFault)
	assert.ErrorContains(t, err, d.peers[1].String())
	assert.Equal(t, Status{From: d.peers[1], Tag: 7, Size: len(badMemory)}, status)
}

func TestAPeerWithNoFloorMayNotSendItsBytes(t *testing.T) {
	h := connectedSim(t, 1).hosts[0]
	ended := credit.NewReceiver(h.e.budget)
	ended.Hold(credit.Overhead)
	ended.Close(2 * credit.MaxOverdraft)
	h.peer.in.credit = credit.NewReceiver(h.e.budget)
	h.inject(wire.Header{Kind: wire.Message}, []byte("unasked"))
	assert.ErrorIs(t, h.peer.err, errOverspent)
}

func TestAnySendThatIsReceivedKeepsCloseLingering(t *testing.T) {
	d := newDuo(t, 1, false)
	p, linger := d.peers[0], d.ends[0].config.Linger
	require.NoError(t, d.await(t, p.startConnect(p.paths.Connector.Addr.Secret)))
	for _, role := range []Role{Expendable, Expendable, Expendable, Foreground} {
		p.PostSendAs(role, 0, 0, nil, true)
	}
	closed := p.closer.start()
	for range 4 {
		d.pass(linger / 2)
		d.ends[1].PostRecv(Selector{}, nil)
	}
	require.NoError(t, d.await(t, closed))
	assert.NoError(t, p.loss.takeReport())
}

func TestAPeerThatDiesWhileBothAreDiallingIsLostAtOnce(t *testing.T) {
	for seed := range uint64(8) {
		for steps := range 60 {
			s := newSim(t, 1+seed, func(n *simNet, _ *Config) { n.lossless, n.reorder, n.wires = true, false, n.wires[:1] })
			p := s.hosts[0].peer
			p.start()
			s.hosts[1].peer.start()
			for range steps {
				s.net.now += 20 * time.Microsecond
				s.hosts[s.rng.IntN(2)].e.step()
			}
			s.net.hosts[1].kill()
			for killedAt := s.net.now; p.err == nil; s.net.now += time.Millisecond {
				require.Less(t, s.net.now-killedAt, time.Second, "seed %d, after %d steps", 1+seed, steps)
				p.e.step()
			}
		}
	}
}
