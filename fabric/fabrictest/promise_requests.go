package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

var requestRules = []rule{
	{"request/done", "Polling Done is enough to finish a request.", onPair(checkDone)},
	{"request/stale", "A stale request gives ErrStale, and never touches another operation.", onPair(checkStale)},
	{"request/queue", "A Queue gives each outcome once, and its Wait cancels nothing.", onPair(checkQueue)},
	{"request/poll", "Polling a Queue is enough to finish its requests, and never blocks.", onPair(checkQueuePoll)},
	{"request/queue-closed", "A Queue gives what Close ended, and then ErrClosed.", onPair(checkQueueClosed)},
}

func checkDone(t *testCase, a, b *endpoint) {
	receive := b.expect(1, large)
	t.require(!receive.Done(), "a receive was done before anything was sent")
	send := a.post(1, 1, large)
	t.eventually("both requests to be done", func() bool { return receive.Done() && send.Done() })
	t.ok(errOf(send.Wait(t.ended())), "waiting too late for a send that was done")
	receive.Cancel() // too late as well
	receive.requireMessage(1, 1, large)
}

func checkStale(t *testCase, a, b *endpoint) {
	old := b.expect(1, small)
	a.send(1, 1, small)
	old.requireMessage(1, 1, small)

	// These are likely to be kept where the old one was.
	successors := []postedRecv{b.expect(2, small), b.expect(2, small), b.expect(2, small)}
	old.Cancel()
	t.waitFor(old.request, fabric.ErrStale, "a second Wait")
	t.waitFor(t.requestOf(fabric.Request{}, nil), fabric.ErrStale, "waiting for the zero Request")
	for id, receive := range successors {
		a.send(2, id, small)
		receive.requireMessage(2, id, small)
	}
}

// collect takes n outcomes from q, by id.
func (t *testCase) collect(q *fabric.Queue, n int) map[uint64]fabric.Completion {
	outcomes := map[uint64]fabric.Completion{}
	for len(outcomes) < n {
		var batch [7]fabric.Completion
		count, err := q.Wait(t.ctx, batch[:])
		t.ok(err, "Queue.Wait")
		t.require(count > 0, "Queue.Wait returned nothing")
		for _, c := range batch[:count] {
			_, repeated := outcomes[c.ID]
			t.require(!repeated, "outcome %d came twice", c.ID)
			outcomes[c.ID] = c
		}
	}
	return outcomes
}

func checkQueue(t *testCase, b, a *endpoint) {
	var q fabric.Queue
	sizes := t.mixedSizes(50, large)
	n := uint64(len(sizes))
	var receives []postedRecv
	for id, size := range sizes {
		receives = append(receives, b.expect(1, size))
		receives[id].Notify(&q, uint64(id))
	}
	t.is(errOf(q.Wait(t.ended(), make([]fabric.Completion, 1))), context.Canceled, "Queue.Wait with nothing to give")

	// These sends belong to another endpoint than the queue does.
	c := t.open().lazyPeer(a)
	fromC := a.lazyPeer(c)
	for id, size := range sizes {
		c.post(1, id, size).Notify(&q, n+uint64(id))
		fromC.recv(1, id, size)
		a.send(1, id, size)
	}
	cancelled := b.expect(2, small)
	cancelled.Notify(&q, 2*n)
	cancelled.Cancel()

	outcomes := t.collect(&q, 2*len(sizes)+1)
	for id, size := range sizes {
		receive, send := outcomes[uint64(id)], outcomes[n+uint64(id)]
		t.ok(receive.Err, describe("receiving", id, size))
		t.ok(send.Err, describe("sending", id, size))
		t.require(send.Status.Len == size, "a send of %d bytes gave %+v", size, send.Status)
		t.ok(compare(receives[id].buf[:receive.Status.Len], id, size), describe("receiving", id, size))
	}
	t.is(outcomes[2*n].Err, context.Canceled, "a cancelled receive")
	t.waitFor(receives[0].request, fabric.ErrStale, "waiting for a request that a Queue has given")
}

func checkQueuePoll(t *testCase, b, a *endpoint) {
	var q fabric.Queue
	var done [3]fabric.Completion
	t.require(q.Poll(done[:]) == 0, "an unused Queue gave an outcome")
	sizes := []int{small, large, 0, small}
	for id, size := range sizes {
		b.expect(fabric.Tag(id), size).Notify(&q, uint64(id))
	}
	t.require(q.Poll(done[:]) == 0 && q.Poll(nil) == 0, "Poll gave an outcome before anything was sent")
	var sends []request
	for id, size := range sizes {
		sends = append(sends, a.post(fabric.Tag(id), id, size))
	}
	for left := len(sizes); left > 0; t.inTime("Poll to give every outcome") {
		for _, c := range done[:q.Poll(done[:])] {
			t.require(c.Err == nil && c.Status.Tag == fabric.Tag(c.ID) && c.Status.Len == sizes[c.ID], "Poll gave %+v", c)
			sizes[c.ID] = -1
			left--
		}
	}
	t.waitAll(sends...)
}

func checkQueueClosed(t *testCase, b, _ *endpoint) {
	var q fabric.Queue
	b.expect(1, small).Notify(&q, 1)
	t.ok(b.Close(), "Close")
	t.is(t.collect(&q, 1)[1].Err, fabric.ErrClosed, "a receive that was pending at Close")
	t.is(errOf(q.Wait(t.ctx, make([]fabric.Completion, 1))), fabric.ErrClosed, "Queue.Wait after Close")
}
