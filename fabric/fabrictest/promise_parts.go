package fabrictest

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

var partRules = []rule{
	{"parts/any-cut", "A message is its parts in order, however either side cuts it, and has its data.", onPair(checkAnyCut)},
	{"parts/truncated", "Parts that are too short are filled, and give ErrTruncated.", onPair(checkPartsTruncated)},
	{"parts/data", "Peek and Claim show a message's data, and it is not matched.", onPair(checkData)},
	{"parts/cancelled", "A cancelled send of parts leaves nothing, not even its header.", onPair(checkPartsCancelled)},
	{"parts/no-allocation", "Once warm, parts, data and a Queue allocate nothing.", checkPartsAllocation},
}

// cut returns the parts of buf that these lengths make, and then the rest.
func cut(buf []byte, lengths []int) (parts [][]byte) {
	for _, n := range lengths {
		n = min(n, len(buf))
		parts, buf = append(parts, buf[:n:n]), buf[n:]
	}
	return append(parts, buf)
}

var (
	postParts = remote(func(p peer, envelope fabric.Envelope, data []byte, lengths []int) request {
		parts := cut(data, lengths)
		defer clear(parts) // the request does not own the list
		return p.t.requestOf(p.local().PostSendv(envelope, parts...), data)
	})
	postIntoParts = remote(func(s space, m match, buf []byte, lengths []int) request {
		parts := cut(buf, lengths)
		defer clear(parts)
		return s.t.requestOf(s.local().PostRecvv(m.local(), parts...), buf)
	})
)

// deliverParts sends a message and sees it arrive. With early, it is there before its receive.
func (t *testCase) deliverParts(from, to *endpoint, id, size int, sent, received []int, early bool) {
	envelope, buf := fabric.Envelope{Tag: 5, Data: uint64(id%3) * 0x8000_0000_0000_0001}, make([]byte, size+slack)
	what := fmt.Sprintf("a message of %d bytes, cut at %v and %v", size, sent, received)
	var send request
	if early {
		send = postParts(from.peer, envelope, payload(id, size), sent)
		to.awaitMessage(envelope.Tag)
	}
	receive := request{postIntoParts(to.space, match{Tag: envelope.Tag}, buf, received).handle, buf}
	if !early {
		send = postParts(from.peer, envelope, payload(id, size), sent)
	}
	got := t.wait(receive, what)
	t.require(got == status{to.peer, envelope.Tag, size, size, envelope.Data}, "%s gave %+v", what, got)
	t.ok(compare(buf[:size], id, size), what)
	t.require(bytes.Equal(buf[size:], make([]byte, slack)), "%s wrote beyond its end", what)
	got = t.wait(send, what)
	t.require(got == status{from.peer, envelope.Tag, size, size, envelope.Data}, "sending %s gave %+v", what, got)
}

func checkAnyCut(t *testCase, a, b *endpoint) {
	cuts := [][]int{nil, {24}, {0, 7, 0, 1}, {3840}, {3841}, {large / 2}, slices.Repeat([]int{1000}, 100)}
	id := 0
	for _, size := range []int{0, 40, a.eagerLimit() - 8, a.eagerLimit() - 7, a.eagerLimit(), large} {
		for _, sent := range cuts {
			id++
			t.deliverParts(a, b, id, size, sent, cuts[t.random.IntN(len(cuts))], id%2 == 0)
		}
	}
	t.deliver(a, b, 1, small) // which has no data, though its request is an old one
}

func checkPartsTruncated(t *testCase, a, b *endpoint) {
	for _, size := range []int{small, large} {
		for _, room := range []int{0, 10, 24, 40} {
			send, buf := postParts(a.peer, fabric.Envelope{Tag: 1}, payload(room, size), []int{24}), make([]byte, room)
			got, err := request{postIntoParts(b.space, match{Tag: 1}, buf, []int{5}).handle, buf}.Wait(t.ctx)
			t.is(err, fabric.ErrTruncated, "a receive that is too short")
			t.require(got.Len == room && got.Size == size, "%d bytes for %d gave %+v", room, size, got)
			t.ok(compare(buf, room, room), "a truncated message")
			t.waitAll(send)
		}
	}
}

func checkData(t *testCase, a, b *endpoint) {
	for _, size := range []int{small, large} {
		send := postParts(a.peer, fabric.Envelope{Tag: 1, Data: 2}, payload(1, size), []int{8})
		want := status{b.peer, 1, size, size, 2}
		t.require(b.awaitMessage(1) == want, "Peek did not show the data")
		_, seen := b.Peek(match{Tag: 2})
		t.require(!seen, "the data was matched")
		claimed, err := b.Claim(t.ctx, anything)
		t.require(err == nil && claimed.Status == want, "Claim gave %+v, %v", claimed.Status, err)
		buf := make([]byte, size)
		got, err := claimed.Recv(t.ctx, buf)
		t.require(err == nil && got == want, "a claimed message gave %+v, %v", got, err)
		t.ok(compare(buf, 1, size), "a claimed message")
		t.waitAll(send)
	}
}

func checkPartsCancelled(t *testCase, a, b *endpoint) {
	send := postParts(a.peer, fabric.Envelope{Tag: 1, Data: 2}, payload(1, large), []int{24})
	b.awaitMessage(1)
	send.Cancel()
	t.waitFor(send, context.Canceled, "a cancelled send")
	t.requireAllReceived(a, b)
}

func checkPartsAllocation(t *testCase) {
	t.needNoAllocation()
	a, b := t.pair()
	for _, size := range []int{small, large} {
		t.together(2, func(i int) {
			p := []*endpoint{a, b}[i]
			repeatParts(p.space, p.peer, size)
		})
	}
}

// repeatParts is one side of an exchange.
var repeatParts = remote(func(s space, p peer, size int) {
	t, space, peer := p.t, s.local(), p.local()
	out, in := payload(1, size), make([]byte, size)
	var queue fabric.Queue
	t.requireNoAllocs(peer, size, func() {
		space.PostRecvv(fabric.Match{Tag: 1}, in[:16], in[16:]).Notify(&queue, 0)
		peer.PostSendv(fabric.Envelope{Tag: 1, Data: 1}, out[:24], out[24:]).Notify(&queue, 1)
		var done [2]fabric.Completion
		for n := queue.Poll(done[:]); n < len(done); {
			more, err := queue.Wait(t.ctx, done[n:])
			t.ok(err, "Queue.Wait")
			n += more
		}
		t.ok(done[0].Err, "a request")
		t.ok(done[1].Err, "a request")
	})
})
