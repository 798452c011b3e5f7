package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// Each short cut has a list of things that that must not be so. These make them so.

// A shortCut passes one small message from a to b. Only b polls.
type shortCut func(r *rig, a, b *Peer, tag uint64, data []byte) (got []byte)

var shortCuts = map[string]shortCut{
	"to a posted receive": func(r *rig, a, b *Peer, tag uint64, data []byte) []byte {
		got := make([]byte, len(data))
		receive := b.expect(tag, got)
		require.NoError(r.t, a.Send(brief(), 0, tag, data))
		stepAlone(b.e)
		r.succeed(receive)
		return got
	},
	"in a bundle": func(r *rig, a, b *Peer, tag uint64, data []byte) []byte {
		const aloneTag = 99 // since a first post goes alone
		got := make([]byte, len(data))
		receives := []Request{b.expect(aloneTag, nil), b.expect(tag, got)}
		r.succeed(a.PostSend(0, aloneTag, nil), a.PostSend(0, tag, data))
		stepAlone(b.e)
		r.succeed(receives...)
		return got
	},
	"straight from the ring": func(r *rig, a, b *Peer, tag uint64, data []byte) []byte {
		got := make([]byte, len(data))
		require.NoError(r.t, a.Send(brief(), 0, tag, data))
		_, err := b.e.Recv(brief(), Selector{From: b, Tag: tag}, got)
		require.NoError(r.t, err)
		return got
	},
}

func eachShortCut(t *testing.T, test func(t *testing.T, pass shortCut)) {
	for name, pass := range shortCuts {
		t.Run(name, func(t *testing.T) { test(t, pass) })
	}
}

func TestShortCutsRenewCreditBeforeTheSenderRunsShort(t *testing.T) {
	eachShortCut(t, func(t *testing.T, pass shortCut) {
		r, a, b := newRig(t)
		for i := range 3 * credit.Floor / credit.Cost(credit.Small) {
			data := simPayload(i, credit.Small)
			require.Equal(t, data, pass(r, a, b, 1, data))
			stepAlone(a.e)
			require.True(t, a.out.credit.Ample(), "after message %d", i)
		}
	})
}

func TestAReceiveThatAShortCutHasOvertakenCannotBeCancelled(t *testing.T) {
	eachShortCut(t, func(t *testing.T, pass shortCut) {
		r, a, b := newRig(t)
		large, got := simPayload(1, 100_000), make([]byte, 100_000)
		send, receive := a.PostSend(0, 1, large), b.expect(1, got)
		stepAlone(a.e)
		stepAlone(b.e)
		require.Equal(t, "later", string(pass(r, a, b, 1, []byte("later"))))
		require.True(t, receive.pending(), "it should still be fetching")

		receive.Cancel()
		r.succeed(receive, send)
		assert.Equal(t, large, got)
	})
}

func TestShortCutsLeaveOtherPeersTheirTurn(t *testing.T) {
	r, a, b := newRig(t)
	c, fromC := r.connect(r.open(), b.e)
	other := fromC.expect(2, nil)
	require.NoError(t, c.Send(brief(), 0, 2, nil))
	for range 2 * passesPerClock {
		shortCuts["straight from the ring"](r, a, b, 1, nil)
	}
	assert.False(t, other.pending())
}

func TestShortCutsEndAFlushThatTheyAcknowledge(t *testing.T) {
	eachShortCut(t, func(t *testing.T, pass shortCut) {
		r, a, b := newRig(t)
		require.NoError(t, b.Send(brief(), 0, 1, nil))
		stepAlone(a.e) // it has the message, and will not see the flush
		flush := b.out.startFlush().request()
		require.True(t, flush.pending())
		pass(r, a, b, 2, nil)
		assert.False(t, flush.pending())
	})
}

func TestASmallMessageNeverPassesOneThatWaitsForCredit(t *testing.T) {
	for _, blocking := range []bool{false, true} {
		r, a, b := newRig(t)
		var sends []Request
		for len(sends) == 0 || !sends[len(sends)-1].pending() {
			sends = append(sends, a.PostSend(0, uint64(len(sends)), simBytes[:a.EagerLimit()]))
		}
		if last := uint64(len(sends)); blocking {
			require.ErrorIs(t, a.Send(brief(), 0, last, nil), context.DeadlineExceeded)
		} else {
			sends = append(sends, a.PostSend(0, last, nil))
		}
		for tag := range sends {
			status, err := r.outcome(b.e.PostRecv(Selector{Ignore: ^uint64(0)}, make([]byte, a.EagerLimit())))
			require.NoError(t, err)
			require.EqualValues(t, tag, status.Tag)
		}
	}
}

func TestABundleIsForOnePeer(t *testing.T) {
	r, a, b := newRig(t)
	toC, c := r.connect(a.e, r.open())
	order := []*Peer{a, a, a, toC, toC, toC, a, toC}
	for tag, to := range order {
		to.PostSend(0, uint64(tag), nil)
	}
	for tag, to := range order {
		r.succeed(map[*Peer]*Peer{a: b, toC: c}[to].expect(uint64(tag), nil))
	}
}

func TestEachMessageOfABundleKeepsItsData(t *testing.T) {
	for _, postedFirst := range []bool{false, true} {
		r, a, b := newRig(t)
		data := []uint64{5, 5, 5, 0, 0, 6, 5}
		var receives []Request
		receive := func() {
			for range data {
				receives = append(receives, b.e.PostRecv(Selector{Ignore: ^uint64(0)}, nil))
			}
		}
		if postedFirst {
			receive()
		}
		for tag, d := range data {
			require.True(t, a.TrySend(0, uint64(tag), d, nil))
		}
		if !postedFirst {
			stepAlone(a.e)
			stepAlone(b.e)
			receive()
		}
		for tag, d := range data {
			status, err := r.outcome(receives[tag])
			require.NoError(t, err)
			assert.Equal(t, Status{From: b, Tag: uint64(tag), Data: d}, status)
		}
	}
}

func TestABundleThatComesTwiceEndsThePeer(t *testing.T) {
	_, _, b := newRig(t)
	var head provider.Head
	(&wire.Header{Kind: wire.Bundle, Seq: uint32(b.stream.Received()), Ack: uint32(b.stream.Acked())}).Encode(&head)
	over := b.ring
	over.Frame(&head, make([]byte, wire.BundledSize))
	require.NoError(t, b.Err())
	over.Frame(&head, make([]byte, wire.BundledSize))
	assert.ErrorIs(t, b.Err(), errs.ErrProtocol)
}

func TestAPostedReceiveIsPassedOverByAMessageThatItDoesNotMatch(t *testing.T) {
	eachShortCut(t, func(t *testing.T, pass shortCut) {
		r, a, b := newRig(t)
		other := b.expect(2, make([]byte, 8))
		assert.Equal(t, "one", string(pass(r, a, b, 1, []byte("one"))))
		assert.True(t, other.pending())
	})
}

func TestNoShortCutSendsOnceEitherSideIsClosing(t *testing.T) {
	r, a, b := newRig(t)
	b.PostSendSync(0, 1, nil) // which keeps it lingering
	b.closer.start()
	r.settle()
	for p, want := range map[*Peer]error{a: errs.ErrPeerClosed, b: errs.ErrClosed} {
		require.NoError(t, p.Err())
		assert.ErrorIs(t, p.Send(brief(), 0, 2, nil), want)
		_, err := r.outcome(p.PostSend(0, 2, nil))
		assert.ErrorIs(t, err, want)
	}
}

func TestNoShortCutIsTakenOnceTheContextHasEnded(t *testing.T) {
	r, a, b := newRig(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, a.Send(ended, 0, 1, []byte("late")), context.Canceled)
	require.NoError(t, a.Send(brief(), 0, 1, []byte("kept")))
	got := make([]byte, 4)
	_, err := b.e.Recv(ended, Selector{From: b, Tag: 1}, got)
	require.ErrorIs(t, err, context.Canceled)
	r.succeed(b.expect(1, got))
	assert.Equal(t, "kept", string(got))
}

func TestNoShortCutWaitsForAPeerThatHasEnded(t *testing.T) {
	r, a, b := newRig(t)
	a.closer.start()
	r.settle()
	for range 3 { // the first leaves an op to reuse
		_, err := r.outcome(b.expect(1, nil))
		assert.ErrorIs(t, err, errs.ErrPeerClosed)
	}
}

func TestAnOutcomeGoesToTheFirstWhoWaitsForIt(t *testing.T) {
	r, a, b := newRig(t)
	receive := b.expect(1, nil)
	receive.op.awaited = true // as by a Wait that has let go of the lock
	r.succeed(a.PostSend(0, 1, nil))
	_, err := r.outcome(receive)
	assert.ErrorIs(t, err, errs.ErrStale)
}

// Posts are held back, and acknowledgements put off, only for a background goroutine that looks in soon.
func TestShortCutsWakeTheBackgroundGoroutine(t *testing.T) {
	for name, call := range map[string]func(p *Peer){
		"Send":     func(p *Peer) { _ = p.Send(brief(), 0, 1, nil) },
		"PostSend": func(p *Peer) { p.PostSend(0, 1, nil) },
		"PostRecv": func(p *Peer) { p.expect(1, nil) },
	} {
		_, a, _ := newRig(t)
		a.e.backgroundAsleep, a.e.unattended = true, true
		call(a)
		assert.False(t, a.e.backgroundAsleep, name)
	}
}

func TestNobodySleepsOnPostsThatAreHeldBack(t *testing.T) {
	r, a, _ := newRig(t)
	a.PostSend(0, 1, nil)
	assert.False(t, a.e.arm())
	r.settle()
	assert.True(t, a.e.arm())
}

// A interceptor runs a function while the engine has its lock and takes a frame.
type interceptor struct {
	ringConn
	during func()
}

func (m interceptor) Take(wait bool) (*provider.Head, []byte) {
	m.during()
	return m.ringConn.Take(wait)
}

func TestARecvFromTheRingWakesThoseWhoCameForTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, a, b := newRig(t)
		served := make(chan time.Time)
		b.ring.ring = interceptor{b.ring.ring, func() {
			go func() {
				b.e.Addr()
				served <- time.Now()
			}()
			synctest.Wait()
		}}
		start := time.Now()
		shortCuts["straight from the ring"](r, a, b, 1, nil)
		assert.Zero(t, (<-served).Sub(start), "the waiter was left to the lock's timer")
	})
}

func TestARecvFromTheRingWithAMaskTakesOnlyItsOwnTag(t *testing.T) {
	r, a, b := newRig(t)
	r.settle()
	try := func(sent uint64) bool {
		require.NoError(t, a.Send(brief(), 0, sent, nil))
		_, ok := b.e.TryRecv(brief(), Selector{From: b, Tag: 5, Ignore: 7}, nil)
		return ok
	}
	require.True(t, try(5))
	require.False(t, try(4), "the caller would not learn its tag")
	require.False(t, try(5), "an earlier message matches")
	for _, tag := range []uint64{4, 5} {
		status, err := r.outcome(b.e.PostRecv(Selector{From: b, Tag: 5, Ignore: 7}, nil))
		require.NoError(t, err)
		assert.Equal(t, tag, status.Tag)
	}
}
