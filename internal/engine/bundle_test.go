package engine

import (
	"context"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

// A tap counts what the engine asks of a connection.
type tap struct {
	provider.Conn
	frames, flushes int
}

func tapPrimary(p *Peer) *tap {
	c := &tap{Conn: p.paths.Primary.Driver}
	p.paths.Primary.Driver = c
	return c
}

func (c *tap) Send(head *provider.Head, body []byte) bool {
	c.frames++
	return c.Conn.Send(head, body)
}

func (c *tap) Flush() {
	c.flushes++
	c.Conn.Flush()
}

// whileBlocked makes the sends in post wait in the queue.
func whileBlocked(p *Peer, post func()) {
	p.paths.Primary.Blocked = true
	post()
	sinkOf(p.paths.Primary).Writable()
}

func requireSameCredit(r *rig, a, b *Peer) {
	r.t.Helper()
	r.settle()
	left := func(covers func(int) bool) int {
		return sort.Search(2*credit.MaxWindow, func(cost int) bool { return !covers(cost) })
	}
	require.Equal(r.t, left(a.out.credit.CanSend), left(b.in.credit.CoversPayload))
}

func (p *Peer) expectAny(buf []byte) Request {
	return p.e.PostRecv(Selector{From: p, Ignore: ^uint64(0)}, buf)
}

func TestBothSidesPriceABundleAlike(t *testing.T) {
	sizes := []int{0, 8, 700, credit.Small, credit.Small + 1, 16, 1024, 1025, 1, maxBundledSize, 600, 17, maxBundledSize + 1, 900}
	var sends []Request
	post := func(a *Peer) {
		for tag, size := range sizes {
			sends = append(sends, a.PostSend(0, uint64(tag), simPayload(tag, size)))
		}
	}
	for name, send := range map[string]func(a *Peer){
		"posted": post,
		"queued": func(a *Peer) { whileBlocked(a, func() { post(a) }) },
		"tried": func(a *Peer) {
			for tag, size := range sizes {
				require.True(t, a.TrySend(0, uint64(tag), 0, simPayload(tag, size)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, a, b := newRig(t)
			sent, fewestFrames := tapPrimary(a), len(sizes)
			for round := range 200 { // enough for the ring's writer to grow
				var receives []Request
				var bufs [][]byte
				receive := func() {
					for _, size := range sizes {
						buf := make([]byte, size)
						receives, bufs = append(receives, b.expectAny(buf)), append(bufs, buf)
					}
				}
				postedFirst := round%2 == 0
				if postedFirst {
					receive()
				}
				sent.frames, sends = 0, nil
				send(a)
				stepAlone(a.e)
				fewestFrames = min(fewestFrames, sent.frames)
				requireSameCredit(r, a, b)
				if !postedFirst {
					receive()
				}
				for tag, size := range sizes {
					r.succeed(receives[tag])
					require.Equal(t, string(simPayload(tag, size)), string(bufs[tag]))
				}
				r.succeed(sends...)
				r.settle()
			}
			assert.LessOrEqual(t, fewestFrames, len(sizes)/2, "medium messages went alone")
		})
	}
}

func TestQueuedSendsOfEveryKindKeepTheirOrder(t *testing.T) {
	const large, small = 100_000, 600
	r, a, b := newRig(t)
	var sends []Request
	var want []Status
	var synchronous, cancelled Request
	whileBlocked(a, func() {
		for i, kind := range "..l..s..c..dd.e..v.." {
			status := Status{From: b, Tag: uint64(i), Len: small, Size: small}
			data := simPayload(i, small)
			var send Request
			switch kind {
			case 'c':
				cancelled = a.PostSend(0, status.Tag, data)
				continue
			case 'l':
				status.Len, status.Size = large, large
				send = a.PostSend(0, status.Tag, simPayload(i, large))
			case 's':
				send = a.PostSendSync(0, status.Tag, data)
				synchronous = send
			case 'd':
				status.Data = 5
				send = a.PostSendv(Foreground, 0, status.Tag, status.Data, [][]byte{data})
			case 'e':
				send = a.PostSendAs(Expendable, 0, status.Tag, data, false)
			case 'v':
				send = a.PostSendv(Foreground, 0, status.Tag, 0, [][]byte{data[:9], data[9:]})
			default:
				send = a.PostSend(0, status.Tag, data)
			}
			sends, want = append(sends, send), append(want, status)
		}
		cancelled.Cancel()
	})
	requireSameCredit(r, a, b)
	assert.True(t, synchronous.pending(), "it has not been received")
	_, err := r.outcome(cancelled)
	assert.ErrorIs(t, err, context.Canceled)

	buf := make([]byte, large)
	for _, status := range want {
		got, err := r.outcome(b.expectAny(buf))
		require.NoError(t, err)
		require.Equal(t, status, got)
		require.Equal(t, simPayload(int(status.Tag), status.Len), buf[:got.Len])
	}
	r.succeed(sends...)
	requireSameCredit(r, a, b)
	assert.True(t, b.e.matcher.messages.Empty())
}

func TestQueuedBundlesStayWithinCreditAndRoom(t *testing.T) {
	const count = 3000 // more than the budget holds
	r, a, b := newRig(t)
	var sends []Request
	for tag := range count {
		sends = append(sends, a.PostSend(0, uint64(tag), simPayload(tag, 1025)))
	}
	requireSameCredit(r, a, b)
	require.True(t, sends[count-1].pending())
	buf := make([]byte, 1025)
	for tag := range count {
		r.succeed(b.expectAny(buf))
		require.Equal(t, simPayload(tag, 1025), buf)
	}
	r.succeed(sends...)
	requireSameCredit(r, a, b)
}

func TestAQueuedBundleLeavesInThePassThatFillsIt(t *testing.T) {
	_, a, _ := newRig(t)
	sent := tapPrimary(a)
	whileBlocked(a, func() {
		a.PostSend(0, 1, nil)
		a.PostSend(0, 2, nil)
	})
	a.e.Push()
	assert.Equal(t, 1, sent.frames)
}

func TestAFlushWaitsForAQueuedBundle(t *testing.T) {
	r, a, _ := newRig(t)
	r.succeed(a.PostFlush())
	var send Request
	whileBlocked(a, func() { send = a.PostSend(0, 1, nil) })
	stepAlone(a.e)
	require.False(t, send.pending())
	flush := a.PostFlush()
	require.True(t, flush.pending())
	r.succeed(flush)
}

func TestNoBundleTakesAMessageOverTheEagerLimit(t *testing.T) {
	r, a, b := newRig(t)
	a.paths.EagerLimit = 1000
	var sends []Request
	post := func() {
		a.PostSend(0, 0, nil)
		a.PostSend(0, 0, nil)
		sends = append(sends, a.PostSend(0, 1, make([]byte, 1001)))
	}
	post()
	whileBlocked(a, post)
	r.settle()
	for _, send := range sends {
		require.True(t, send.pending())
		r.succeed(b.expect(1, make([]byte, 1001)), send)
	}
}

func TestALongBundleCannotOverspend(t *testing.T) {
	_, _, b := newRig(t)
	const count = 2 * credit.Floor / credit.Overhead
	for range count {
		b.expect(0, nil)
	}
	var head provider.Head
	(&wire.Header{Kind: wire.Bundle, Seq: uint32(b.stream.Received()), Ack: uint32(b.stream.Acked())}).Encode(&head)
	b.ring.Frame(&head, make([]byte, count*wire.BundledSize))
	assert.True(t, b.Err() != nil || b.in.credit.CoversPayload(0))
}
