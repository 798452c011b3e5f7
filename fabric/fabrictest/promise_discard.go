package fabrictest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

var discardRules = []rule{
	{"discard/unwanted", "Discard drops what it matches, waiting or later, unless a receive takes it.", onPair(checkUnwanted)},
	{"discard/frees-budget", "A wait that a full budget holds up says so, and Discard ends that.", onPair(checkDiscardFreesBudget, tightBudget)},
	{"discard/ends", "A Discard ends with its peer, or with the endpoint.", onPair(checkDiscardEnds)},
}

var postDiscard = remote(func(s space, m match) request { return s.t.requestOf(s.local().Discard(m.local()), nil) })

func checkUnwanted(t *testCase, a, b *endpoint) {
	sends := []request{a.post(0x101, 1, small), a.post(0x102, 2, large), a.post(0x201, 3, small)}
	t.roundTrip(a, b)
	discard := postDiscard(b.space, match{Tag: 0x100, Ignore: 0xff})
	wanted := b.expect(0x103, large) // though it is younger
	sends = append(sends, a.post(0x104, 4, small), a.post(0x103, 5, large), a.post(0x103, 6, large), a.PostSendSync(a.peer, 0x105, nil))
	t.waitAll(sends...)
	wanted.requireMessage(0x103, 5, large)
	b.recv(0x201, 3, small)
	t.requireAllReceived(a, b)

	t.require(!discard.Done(), "a Discard ended by itself")
	discard.Cancel()
	got, err := discard.Wait(t.ctx)
	t.is(err, context.Canceled, "a cancelled Discard")
	t.require(got.Len == 5, "it counted %d messages, and dropped 5", got.Len)
	a.send(0x101, 7, small)
	b.recv(0x101, 7, small)
}

func checkDiscardFreesBudget(t *testCase, a, b *endpoint) {
	sends := t.flood(a, b, 0)
	// Credit runs out a little after the warning.
	brief := func(r request, want string) bool {
		ctx, cancel := context.WithTimeout(t.ctx, 10*time.Millisecond)
		defer cancel()
		_, err := r.Wait(ctx)
		return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), want)
	}
	t.eventually("a receive to blame the budget", func() bool { return brief(b.expect(2, small).request, "WEFT_UNMATCHED_BUDGET") })
	t.require(brief(b.expectMatch(match{Tag: 2}, small).request, "Discard"), "a receive from any peer did not blame the budget")
	t.eventually("a send to blame the budget", func() bool { return brief(a.post(3, 1, large), "budget") })

	postDiscard(b.space, match{Tag: 1})
	t.waitAll(sends...)
	t.deliver(a, b, 1, small)
}

func checkDiscardEnds(t *testCase, a, b *endpoint) {
	fromB, fromAnyone := postDiscard(a.space, match{From: a.peer}), postDiscard(a.space, anything)
	t.ok(b.Close(), "Close")
	t.waitFor(fromB, fabric.ErrPeerClosed, "a Discard whose peer has closed")
	t.require(!fromAnyone.Done(), "a Discard from any peer ended with one")
	t.ok(a.Close(), "Close")
	t.waitFor(fromAnyone, fabric.ErrClosed, "a Discard whose endpoint has closed")
}
