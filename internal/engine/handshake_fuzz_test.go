package engine

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
	"github.com/weft-fabric/weft/internal/wire"
)

// FuzzHandshakes has a peer that knows the secret make senseless handshakes, as the
// dialler and as the acceptor. Every operation ends, and Close returns.
func FuzzHandshakes(f *testing.F) {
	for seed := range byte(32) {
		f.Add(seed, seededScript(seed, 400))
	}
	f.Fuzz(func(t *testing.T, seed byte, script []byte) {
		const mostSteps = 200
		fuzztest.LimitAllocation(t, 16<<20)
		d := newDuo(t, uint64(seed), false)
		g := &forger{duo: d, script: script, victim: d.ends[0], addr: d.ends[1].Addr(), farEnds: map[*conn]*farEnd{}}
		for step := 0; step < mostSteps && len(g.script) > 0; step++ {
			g.act()
			require.Len(t, g.victim.peers.list, len(g.victim.peers.live))
			require.LessOrEqual(t, len(g.victim.peers.live), 1)
		}
		closing := g.victim.startClose()
		for start := d.lossy.now; closing.pending; g.pass(schedule.PauseThreshold / 2) {
			require.LessOrEqual(t, d.lossy.now-start, 3*g.victim.config.PeerTimeout, "Close hangs")
		}
		require.False(t, slices.ContainsFunc(g.requests, Request.pending), "an operation outlived Close")
	})
}

// A forger follows a script. It plays the endpoint with the addr, which itself never runs.
type forger struct {
	*duo
	script   fuzztest.Script
	victim   *Endpoint
	addr     address.Address
	requests []Request
	farEnds  map[*conn]*farEnd
}

func (g *forger) act() {
	s, e := &g.script, g.victim
	var conns []*conn
	for _, c := range e.unproven.list {
		conns = append(conns, c.conn)
	}
	for _, p := range e.peers.list {
		for _, c := range slices.Concat(p.paths.Connector.Pending(), p.paths.Conns) {
			conns = append(conns, sinkOf(c))
		}
	}
	switch choice := s.Below(16); {
	case choice == 0:
		p, _ := e.peerOf(g.addr)
		g.requests = append(g.requests, p.startConnect(g.addr.Secret).request(), p.PostSendSync(0, 0, nil))
	case choice == 1:
		g.pass(time.Microsecond << s.Below(24))
	case choice == 2 || len(conns) == 0:
		net := fuzztest.Pick(s, g.lossy, g.lossless)
		net.hosts[0].host.Accept(&simConn{port: net.hosts[0], wire: net.wires[0]})
	case choice == 3:
		fuzztest.Pick(s, conns...).Down(fuzztest.Pick(s, provider.ErrGone, errors.New("reset")))
	default:
		g.answer(fuzztest.Pick(s, conns...))
	}
}

func (g *forger) pass(d time.Duration) {
	g.lossy.now, g.lossless.now = g.lossy.now+d, g.lossless.now+d
	g.victim.step()
}

// answer mostly sends the frame that the connection waits for, so that handshakes get far.
func (g *forger) answer(c *conn) {
	s := &g.script
	frames := []failover.Frame{{Header: wire.Header{Kind: wire.Message}}}
	switch {
	case s.Below(8) == 0:
		frames[0].Kind, frames[0].A = fuzztest.Pick(s, wire.Refuse, wire.Ready, wire.Goodbye, wire.Retire, wire.Ping), uint64(s.Below(12))
	case c.Established():
	case c.handshake.Awaits == handshake.Start:
		c.Up()
		return
	default:
		frames = g.farEndOf(c).reply(c.Driver.(*simConn))
	}
	for _, f := range frames {
		var head provider.Head
		f.Encode(&head)
		c.Frame(&head, f.Body)
	}
}

func (g *forger) farEndOf(c *conn) *farEnd {
	if far := g.farEnds[c]; far != nil {
		return far
	}
	victim := g.victim.host.Addr
	far := &farEnd{Handshake: handshake.Accept(g.addr.ID, handshake.Terms{}), secret: g.addr.Secret[:], intro: g.intro}
	if c.handshake.Awaits == wire.Hello {
		far.Handshake = handshake.Dial(g.addr.ID, victim.ID, victim.Secret[:], handshake.Terms{})
		far.Begin(far, 0)
	}
	g.farEnds[c] = far
	return far
}

// A farEnd makes a sound handshake, with any Intro.
type farEnd struct {
	*handshake.Handshake
	provider.Sealer
	secret []byte
	intro  func() handshake.Intro
	out    []failover.Frame
}

func (f *farEnd) Post(h wire.Header, body []byte) {
	f.out = append(f.out, failover.Frame{Header: h, Body: body})
}

func (f *farEnd) Credentials(provider.ID, bool) ([][]byte, bool) { return [][]byte{f.secret}, false }
func (f *farEnd) Refused(handshake.Refusal, uint64)              {}
func (f *farEnd) Introduce() (handshake.Intro, error)            { return f.intro(), nil }
func (f *farEnd) Welcomed(handshake.Intro) error                 { return nil }
func (f *farEnd) Admit(handshake.Intro, bool) (handshake.Intro, handshake.Refusal) {
	return f.intro(), handshake.Admitted
}

// reply takes what the other end has sent, and returns the answers.
func (f *farEnd) reply(c *simConn) (frames []failover.Frame) {
	for _, sent := range c.out {
		var h wire.Header
		h.Decode(&sent.head)
		_, _ = f.OnFrame(f, &h, sent.body, 0) // it then says no more
	}
	frames, f.out, c.out = f.out, nil, nil
	return frames
}

func helloOf(from, to provider.ID, credential []byte) []byte {
	far := &farEnd{Handshake: handshake.Dial(from, to, credential, handshake.Terms{})}
	far.Begin(far, 0)
	return far.out[0].Body
}

func (g *forger) intro() handshake.Intro {
	s := &g.script
	number := func() uint64 { return fuzztest.Pick[uint64](s, 1, 0, 1, 2, 3, math.MaxUint64) }
	rails := slices.Concat(g.addr.Rails, g.victim.host.Addr.Rails, []address.Rail{{Provider: "none", Rail: provider.Rail{Device: "d", Addr: "\x01"}}})
	addr := g.addr
	addr.Node, addr.Rails = fuzztest.Pick(s, addr.Node, provider.ID{9}), rails[s.Below(len(rails)+1):]
	return handshake.Intro{
		Addr: addr, Generation: number(), MaxRails: fuzztest.Pick(s, 0, 1, math.MaxInt), Session: number(), Yours: number() - 1,
		Conn: uint16(number()), FlowOf: fuzztest.Pick[uint16](s, 0, 0, 0, 1, 2), Local: fuzztest.Pick(s, rails...), Remote: fuzztest.Pick(s, rails...),
	}
}
