package engine

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/providers/tcp"
)

func TestOnlyASteadyRunOfBurstsHoldsAFirstPost(t *testing.T) {
	var d burstDetector
	burst := func(posts int) (held bool) {
		held = d.hold(true)
		for range posts - 1 {
			require.True(t, d.hold(false))
		}
		return held
	}
	for range 2 {
		for range steadyBursts {
			require.False(t, burst(minBurst))
		}
		require.True(t, burst(minBurst))
		require.True(t, burst(minBurst-1))
	}
}

func expectBurst(p *Peer) {
	p.e.lock()
	defer p.e.unlock()
	p.out.bursts = burstDetector{posts: minBurst, bursts: steadyBursts}
}

func TestAHeldFirstPostLeavesWithTheNextPass(t *testing.T) {
	r, a, _ := newRig(t)
	r.settle()
	sent := tapPrimary(a)
	for name, pass := range map[string]func(Request){
		"a poll": func(Request) { stepAlone(a.e) },
		"a wait": func(send Request) { r.succeed(send) },
	} {
		expectBurst(a)
		sent.flushes = 0
		send := a.PostSend(0, 1, nil)
		require.Zero(t, sent.flushes)
		require.False(t, a.e.arm())
		pass(send)
		require.Positive(t, sent.flushes, name)
		r.settle()
	}

	sent.flushes = 0
	a.PostSend(0, 1, nil)
	assert.Positive(t, sent.flushes, "the run has ended")
	r.settle()

	expectBurst(a)
	sent.flushes, a.e.backgroundAsleep, a.e.unattended = 0, true, true
	a.PostSend(0, 1, nil)
	assert.Positive(t, sent.flushes, "no pass is due")
}

func TestAHeldFirstPostNeedsNoOtherCall(t *testing.T) {
	var ends [2]*Endpoint
	for i := range ends {
		log := slog.New(slog.DiscardHandler)
		e, err := Open(Config{
			Providers:   []Candidate{{Provider: tcp.Provider{Listen: "127.0.0.1:0", Interface: "lo"}, Log: log}},
			PeerTimeout: 30 * time.Second, Linger: 5 * time.Second, UnmatchedBudget: 1 << 20, Log: log,
		})
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = e.Close() })
		ends[i] = e
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	a, err := ends[0].Peer(address.Target{Address: ends[1].Addr()})
	require.NoError(t, err)
	for tag := range uint64(20) {
		expectBurst(a)
		a.PostSend(0, tag, nil)
		_, err := ends[1].Recv(ctx, Selector{Tag: tag}, nil)
		require.NoError(t, err)
	}
}
