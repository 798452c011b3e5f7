package engine

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/fuzztest"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/wire"
)

// FuzzGreetings has a peer that knows the secret make senseless handshakes, as the
// dialler and as the acceptor. Every operation ends, and Close returns.
func FuzzGreetings(f *testing.F) {
	for seed := range byte(32) {
		script := make([]byte, 400)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(seed, script)
	}
	f.Fuzz(func(t *testing.T, seed byte, script []byte) {
		const mostSteps = 200
		fuzztest.LimitAllocation(t, 16<<20)
		d := newDuo(t, uint64(seed), false)
		g := &greeter{duo: d, script: script, victim: d.ends[0], card: d.ends[1].Card()}
		for step := 0; step < mostSteps && len(g.script) > 0; step++ {
			g.act()
			require.Len(t, g.victim.peerList, len(g.victim.peers))
			require.LessOrEqual(t, len(g.victim.peers), 1)
		}
		closing := g.victim.startClose()
		for start := d.lossy.now; closing.pending; g.pass(pauseThreshold / 2) {
			require.LessOrEqual(t, d.lossy.now-start, 3*g.victim.config.PeerTimeout, "Close hangs")
		}
		require.False(t, slices.ContainsFunc(g.requests, Request.pending), "an operation outlived Close")
	})
}

// A greeter follows a script. It plays the endpoint with the card, which itself never runs.
type greeter struct {
	*duo
	script   fuzztest.Script
	victim   *Endpoint
	card     address.Card
	requests []Request
}

func (g *greeter) act() {
	s, e := &g.script, g.victim
	paths := slices.Clone(e.strangers)
	for _, p := range e.peerList {
		paths = slices.Concat(paths, p.greetings, p.paths)
	}
	switch choice := s.Below(16); {
	case choice == 0:
		p, _ := e.peerOf(g.card)
		g.requests = append(g.requests, p.startConnect(g.card.Secret).request(), p.PostSendSync(0, 0, nil))
	case choice == 1:
		g.pass(time.Microsecond << s.Below(24))
	case choice == 2 || len(paths) == 0:
		net := fuzztest.Pick(s, g.lossy, g.lossless)
		net.hosts[0].host.Accept(&simConn{port: net.hosts[0], wire: net.wires[0]})
	case choice == 3:
		fuzztest.Pick(s, paths...).Down(fuzztest.Pick(s, provider.ErrGone, errors.New("reset")))
	default:
		g.answer(fuzztest.Pick(s, paths...))
	}
}

func (g *greeter) pass(d time.Duration) {
	g.lossy.now, g.lossless.now = g.lossy.now+d, g.lossless.now+d
	g.victim.progress(true)
}

// answer mostly sends the frame that the path waits for, so that handshakes get far.
func (g *greeter) answer(t *path) {
	s := &g.script
	h := wire.Header{Kind: map[stage]wire.Kind{
		established: wire.Message, awaitingHello: wire.Hello, awaitingChallenge: wire.Challenge, awaitingProof: wire.Proof,
		awaitingWelcome: wire.Welcome, awaitingReady: wire.Ready, awaitingHangUp: wire.Nudge,
	}[t.stage], A: wire.Magic, B: wire.Version}
	if s.Below(8) == 0 {
		h.Kind, h.A = fuzztest.Pick(s, wire.Refuse, wire.Ready, wire.Goodbye, wire.Retire, wire.Ping), uint64(s.Below(12))
	}
	var body []byte
	switch {
	case t.stage == dialling:
		t.Up()
		return
	case h.Kind == wire.Hello:
		body = (&handshake.Exchange{From: g.card.ID, To: g.victim.card.ID}).Hello()
	case h.Kind == wire.Challenge:
		body = new(handshake.Exchange).Challenge()
	case h.Kind == wire.Proof || h.Kind == wire.Welcome:
		body = t.greeting.Seal(h.Kind, t.credential(), g.intro())
	}
	var head provider.Head
	h.Encode(&head)
	t.Frame(&head, body)
}

func (g *greeter) intro() handshake.Intro {
	s := &g.script
	number := func() uint64 { return fuzztest.Pick[uint64](s, 1, 0, 1, 2, 3, math.MaxUint64) }
	rails := slices.Concat(g.card.Rails, g.victim.card.Rails, []address.Rail{{Provider: "none", Rail: provider.Rail{Device: "d", Addr: "\x01"}}})
	card := g.card
	card.Node, card.Rails = fuzztest.Pick(s, card.Node, provider.ID{9}), rails[s.Below(len(rails)+1):]
	return handshake.Intro{
		Card: card, Generation: number(), MaxRails: fuzztest.Pick(s, 0, 1, math.MaxInt), Session: number(), Yours: number() - 1,
		Path: uint16(number()), Local: fuzztest.Pick(s, rails...), Remote: fuzztest.Pick(s, rails...),
	}
}
