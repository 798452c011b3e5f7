package fabrictest

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

var matchRules = []rule{
	{"match/tags", "All 64 bits of a tag count, and an unmatched message holds up no other tag.", onPair(checkTags)},
	{"match/wildcards", "A wildcard takes the oldest message, and a message the oldest receive.", onPair(checkWildcards)},
	{"match/sources", "A receive for one peer never takes another's message.", onPair(checkSources)},
	{"match/peek", "Peek describes the oldest waiting message, and leaves it.", onPair(checkPeek)},
	{"match/claim", "A claimed message gives its size first, and no other receive sees it.", onPair(checkClaim)},
	{"match/discard", "To its sender, a discarded message has been received.", onPair(checkDiscard)},
	{"match/withdrawn", "A claimed message whose send was cancelled gives ErrWithdrawn.", onPair(checkWithdrawn)},
	{"match/spaces", "A message matches only receives in its own space.", onPair(checkSpaces)},
	{"match/ten-thousand", "Ten thousand receives may be posted, or messages wait.", onPair(checkTenThousand)},
}

var anything = match{Ignore: fabric.AnyTag}

func checkTags(t *testCase, a, b *endpoint) {
	stalled := a.post(3, 99, 2<<20)
	tags := []fabric.Tag{0, fabric.AnyTag}
	for bit := range 64 {
		tags = append(tags, 1<<bit)
	}
	for id, tag := range tags {
		a.send(tag, id, small)
	}
	for _, id := range t.random.Perm(len(tags)) {
		b.recv(tags[id], id, small)
	}
	b.recv(3, 99, 2<<20)
	t.waitAll(stalled)
}

func checkWildcards(t *testCase, a, b *endpoint) {
	family := match{Tag: 0x1ff, Ignore: 0xff} // the ignored bits of Tag do not count

	sends := []request{a.post(0x201, 1, small), a.post(0x102, 2, large), a.post(0x101, 3, small), a.post(0x101, 4, small)}
	t.roundTrip(a, b)
	b.expectMatch(family, large).requireMessage(0x102, 2, large)
	b.expectMatch(anything, small).requireMessage(0x201, 1, small)
	b.expectMatch(match{From: b.peer, Ignore: fabric.AnyTag}, small).requireMessage(0x101, 3, small)
	b.recv(0x101, 4, small)
	t.waitAll(sends...)

	receives := []postedRecv{
		b.expectMatch(family, small), b.expect(0x101, small), b.expectMatch(anything, small),
		b.expectMatch(match{Tag: 0x101}, small), b.expect(0x101, small),
	}
	for id := range receives {
		a.send(0x101, id, small)
	}
	for id, receive := range receives {
		receive.requireMessage(0x101, id, small)
	}
}

func checkSources(t *testCase, a, fromA *endpoint) {
	c := t.open()
	fromC := c.connectTo(fromA)

	onlyC := fromC.expect(1, small)
	a.send(1, 1, small)
	t.roundTrip(a, fromA)
	t.require(!onlyC.Done(), "a receive took a message from the wrong peer")
	c.send(1, 2, small)
	c.send(1, 3, small)
	onlyC.requireMessage(1, 2, small)
	t.roundTrip(c, fromC)
	fromA.expectMatch(anything, small).requireMessage(1, 1, small)
	fromC.expectMatch(anything, small).requireMessage(1, 3, small)
}

func checkPeek(t *testCase, a, b *endpoint) {
	b.requireNoMessage()
	sends := []request{a.post(1, 1, large), a.post(2, 2, small)}
	b.awaitMessage(2)
	for range 2 {
		got, _ := b.Peek(anything)
		want := status{From: b.peer, Tag: 1, Len: large, Size: large}
		t.require(got == want, "Peek gave %+v, want %+v", got, want)
	}
	_, seen := b.Peek(match{Tag: 3})
	t.require(!seen, "Peek saw a tag that was never sent")
	b.recv(1, 1, large)
	b.recv(2, 2, small)
	b.requireNoMessage()
	t.waitAll(sends...)
}

func (p *endpoint) claim(tag fabric.Tag, size int) message {
	m, err := p.Claim(p.t.ctx, match{Tag: tag})
	p.t.ok(err, "Claim")
	want := status{From: p.peer, Tag: tag, Len: size, Size: size}
	p.t.require(m.Status == want, "Claim gave %+v, want %+v", m.Status, want)
	return m
}

// ended returns a context that is over already.
func (t *testCase) ended() context.Context {
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	return ctx
}

func checkClaim(t *testCase, a, b *endpoint) {
	for id, size := range []int{0, small, large} {
		sends := []request{a.post(1, id, size), a.post(1, 9, 100)}
		m := b.claim(1, size)
		b.recv(1, 9, 100)
		b.requireNoMessage()

		buf := make([]byte, m.Status.Len)
		t.is(errOf(m.Recv(t.ended(), buf)), context.Canceled, "receiving a claimed message too late")
		status, err := m.Recv(t.ctx, buf)
		t.ok(err, "receiving a claimed message")
		t.ok(compare(buf[:status.Len], id, size), "a claimed message")
		t.is(errOf(m.Recv(t.ctx, buf)), fabric.ErrStale, "receiving a claimed message again")
		t.waitAll(sends...)
	}
}

func checkDiscard(t *testCase, a, b *endpoint) {
	for id, size := range []int{0, small, large} {
		for _, post := range []func(peer, fabric.Tag, []byte) request{a.PostSend, a.PostSendSync} {
			send := post(a.peer, 1, payload(id, size))
			b.claim(1, size).Discard()
			t.waitAll(send)
		}
	}
	t.requireAllReceived(a, b)
}

func checkWithdrawn(t *testCase, a, b *endpoint) {
	send := a.post(1, 1, large)
	m := b.claim(1, large)
	send.Cancel()
	t.waitFor(send, context.Canceled, "a cancelled send")
	t.roundTrip(a, b)
	t.is(errOf(m.Recv(t.ctx, make([]byte, large))), fabric.ErrWithdrawn, "receiving a withdrawn message")
	t.deliver(a, b, 2, large)
}

func checkSpaces(t *testCase, a, b *endpoint) {
	wildcard := b.expectMatch(anything, small)
	sends := []request{
		a.Space("red").PostSend(a.peer, 1, payload(1, small)),
		a.Space("blue").PostSendSync(a.peer, 1, payload(2, large)),
	}
	t.roundTrip(a, b)
	t.require(!wildcard.Done(), "a wildcard took a message from another space")
	_, seen := b.Space("green").Peek(anything)
	t.require(!seen, "Peek saw a message from another space")

	for id, space := range map[int]string{1: "red", 2: "blue"} {
		m, err := b.Space(space).Claim(t.ctx, anything)
		t.ok(err, "Claim")
		buf := make([]byte, m.Status.Len)
		t.ok(errOf(m.Recv(t.ctx, buf)), "receiving in space "+space)
		t.ok(compare(buf, id, []int{1: small, 2: large}[id]), "the message in space "+space)
	}
	t.waitAll(sends...)
	t.ok(a.Space("").Send(t.ctx, a.peer, 1, payload(3, small)), "sending in the default space")
	wildcard.requireMessage(1, 3, small)
}

func checkTenThousand(_ *testCase, b, a *endpoint) {
	const n, size = 10_000, 8
	series, receives := make([]messageSpec, n), make([]postedRecv, n)
	// The receives go in the opposite order to the sends, so each match is with the newest.
	for id := range slices.Backward(series) {
		series[id], receives[id] = messageSpec{fabric.Tag(id), size}, b.expect(fabric.Tag(id), size)
	}
	sendSeries(a.space, a.peer, series, n)
	for id, receive := range receives {
		receive.requireMessage(fabric.Tag(id), id, size)
	}

	sendSeries(a.space, a.peer, series, n)
	for id := range slices.Backward(series) {
		b.recv(fabric.Tag(id), id, size)
	}
}
