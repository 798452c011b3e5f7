package fabrictest

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// Promise 1: once, whole, in order.
var deliveryRules = []rule{
	{"delivery/sizes", "A message of any length arrives whole, whether it or its receive comes first.", onPair(checkSizes)},
	{"delivery/empty", "Nil and empty messages each use one receive, and keep their place.", onPair(checkEmpty)},
	{"delivery/order", "Messages from one peer match receives in the order posted.", onPair(checkOrder)},
	{"delivery/both-ways", "Two peers can stream at each other at once.", onPair(checkBothWays)},
	{"delivery/truncation", "A longer message fills the buffer, gives ErrTruncated and is consumed.", onPair(checkTruncation)},
	{"delivery/self", "An endpoint can send to itself.", checkSelf},
	{"delivery/sync", "A synchronous send completes only once it is matched.", onPair(checkSync)},
	{"delivery/flush", "After Flush, the peer holds every send that had completed.", onPair(checkFlush)},
}

// boundarySizes lists the lengths at which a message changes protocol.
func (p *endpoint) boundarySizes() []int {
	sizes := []int{0, 1, 2, 8, 27, 28, 29, 32, 33, 100, 3<<20 + 5}
	for _, edge := range []int{4096, p.eagerLimit(), p.traits.MaxBody, p.traits.MaxLent, 64 << 10, 1 << 20} {
		if edge > 0 && edge < maxPayload {
			sizes = append(sizes, edge-1, edge, edge+1)
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

func checkSizes(t *testCase, a, b *endpoint) {
	for id, size := range a.boundarySizes() {
		receive := b.expect(1, size)
		a.send(1, id, size)
		receive.requireMessage(1, id, size)

		send := b.post(2, id, size)
		a.awaitMessage(2)
		a.recv(2, id, size)
		got, want := t.wait(send, describe("sending", id, size)), status{From: b.peer, Tag: 2, Len: size, Size: size}
		t.require(got == want, "a send gave %+v, want %+v", got, want)
	}
	t.requireAllReceived(a, b)
}

func checkEmpty(t *testCase, a, b *endpoint) {
	sends := []request{
		a.PostSend(a.peer, 1, nil), a.post(1, 1, small), a.PostSend(a.peer, 1, []byte{}),
		a.post(1, 2, large), a.PostSendSync(a.peer, 1, nil),
	}
	b.recv(1, 0, 0)
	b.recv(1, 1, small)
	status, err := b.Recv(t.ctx, match{From: b.peer, Tag: 1}, nil)
	t.ok(err, "receiving an empty message into nil")
	t.require(status.Len == 0 && status.Tag == 1, "an empty message gave %+v", status)
	b.recv(1, 2, large)
	b.recv(1, 0, 0)
	t.waitAll(sends...)
	b.requireNoMessage()
}

func checkOrder(t *testCase, a, b *endpoint) {
	t.stream(a, b, 1, t.mixedSizes(1000, large))
	t.requireAllReceived(a, b)
}

func checkBothWays(t *testCase, a, b *endpoint) {
	endpoints, sizes := []*endpoint{a, b}, t.mixedSizes(200, 1<<20)
	t.together(2, func(i int) { t.stream(endpoints[i], endpoints[1-i], 1, sizes) })
}

func checkTruncation(t *testCase, b, a *endpoint) {
	for id, size := range []int{1, small, a.eagerLimit(), large, 2 << 20} {
		for _, room := range []int{0, size / 2, size - 1} {
			for _, early := range []bool{false, true} {
				what := fmt.Sprintf("receiving %d bytes into %d", size, room)
				buf := make([]byte, size)
				scribble(buf[room:])
				var send, receive request
				if early {
					send = a.post(1, id, size)
					b.awaitMessage(1)
					receive = b.PostRecv(match{From: b.peer, Tag: 1}, buf[:room])
				} else {
					receive = b.PostRecv(match{From: b.peer, Tag: 1}, buf[:room])
					send = a.post(1, id, size)
				}
				status, err := receive.Wait(t.ctx)
				t.is(err, fabric.ErrTruncated, what)
				t.require(status.Len == room && status.Size == size, "%s gave %+v", what, status)
				t.ok(compare(buf[:room], id, room), what)
				t.waitAll(send)
				t.require(scribbled(buf[room:]), "%s wrote beyond the buffer", what)
			}
		}
	}
	t.requireAllReceived(a, b)
}

func checkSelf(t *testCase) {
	a := t.open()
	var err error
	a.peer, err = a.Connect(t.ctx, a.Addr())
	t.ok(err, "connecting to ourselves")
	for id, size := range []int{0, small, large, 2 << 20} {
		t.deliver(a, a, id, size)
		receive := a.expectMatch(match{Tag: 1}, size)
		a.send(1, id, size)
		receive.requireMessage(1, id, size)
	}
	t.stream(a, a, 2, t.mixedSizes(100, large))
	a.flush()
	t.ok(a.Close(), "Close")
}

func checkSync(t *testCase, a, b *endpoint) {
	for id, size := range []int{0, small, large} {
		send := a.PostSendSync(a.peer, 1, payload(id, size))
		b.awaitMessage(1)
		t.roundTrip(a, b)
		t.require(!send.Done(), "a synchronous send of %d bytes completed with no receive", size)
		b.recv(1, id, size)
		t.waitAll(send)
	}
}

func checkFlush(t *testCase, a, b *endpoint) {
	a.flush() // with nothing to wait for
	for round := range t.repeats(20) {
		const burst = 30
		for id := range burst {
			a.send(fabric.Tag(id), round+id, small)
		}
		a.flush()
		// Last first, since looking makes progress.
		for id := burst - 1; id >= 0; id-- {
			_, held := b.Peek(match{Tag: fabric.Tag(id)})
			t.require(held, "message %d had not arrived after Flush", id)
			b.recv(fabric.Tag(id), round+id, small)
		}
	}

	unmatched := a.post(1, 0, large)
	a.flush() // does not wait for a send that has not completed
	b.recv(1, 0, large)
	t.waitAll(unmatched)
}
