package fabrictest

import (
	"context"
	"errors"
	"time"
)

// Promise 2: your buffer is yours when the operation ends.
var cancelRules = []rule{
	{"cancel/waiting-receive", "A cancelled receive consumes no message, and its buffer is left alone.", onPair(checkCancelWaitingReceive)},
	{"cancel/waiting-send", "A send that is cancelled before its receive never arrives.", onPair(checkCancelWaitingSend)},
	{"cancel/context", "A blocking call ends with its context, and does nothing if that has ended already.", onPair(checkContext)},
	{"cancel/receive-race", "A receive that is cancelled as it completes has one outcome, and loses nothing.", onPair(checkCancelReceiveRace)},
	{"cancel/send-race", "A send that is cancelled as it completes arrives whole or not at all.", onPair(checkCancelSendRace)},
	{"cancel/keeps-order", "Cancelling a matched receive never reorders messages.", onPair(checkCancelKeepsOrder)},
	{"cancel/stopped-peer", "Cancelling needs no help from the peer.", onPair(checkCancelStoppedPeer)},
}

func checkCancelWaitingReceive(t *testCase, b, a *endpoint) {
	for id, size := range []int{small, large} {
		receive := b.expect(1, size)
		receive.Cancel()
		t.waitFor(receive.request, context.Canceled, "a cancelled receive")
		scribble(receive.buf)
		send := a.post(1, id, size)
		b.recv(1, id, size)
		t.waitAll(send)
		t.require(scribbled(receive.buf), "the buffer of a cancelled receive was written")
	}
}

func checkCancelWaitingSend(t *testCase, a, b *endpoint) {
	for id, size := range []int{small, large} {
		send := a.PostSendSync(a.peer, 1, payload(id, size))
		b.awaitMessage(1)
		send.Cancel()
		t.waitFor(send, context.Canceled, "a cancelled send")
		t.requireAllReceived(a, b)
	}
	t.deliver(a, b, 2, large)
}

func checkContext(t *testCase, a, b *endpoint) {
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(t.ctx, 2*time.Millisecond)
		t.cleanup(cancel)
		return ctx
	}
	t.is(errOf(b.Recv(soon(), match{From: b.peer, Tag: 1}, nil)), context.DeadlineExceeded, "a Recv that timed out")
	t.is(errOf(b.Claim(soon(), anything)), context.DeadlineExceeded, "a Claim that timed out")
	t.is(errOf(b.Accept(soon())), context.DeadlineExceeded, "an Accept that timed out")
	t.is(errOf(b.expect(1, small).Wait(soon())), context.DeadlineExceeded, "a Wait that timed out")
	t.is(a.Send(soon(), a.peer, 1, payload(1, large)), context.DeadlineExceeded, "a Send that timed out")
	t.is(a.Send(t.ended(), a.peer, 1, payload(2, small)), context.Canceled, "a Send that came too late")

	a.send(1, 3, small)
	t.roundTrip(a, b)
	t.is(errOf(b.Recv(t.ended(), match{From: b.peer, Tag: 1}, make([]byte, small))), context.Canceled, "a Recv that came too late")
	b.recv(1, 3, small)
	b.requireNoMessage()
}

// races is how many times a rule cancels at a random point.
const races = 120

func raceSize(round int) int { return []int{small, 4000, large, 1 << 20}[round%4] }

// progressRandomly lets an exchange get a random way along.
func (t *testCase) progressRandomly(requests ...request) {
	for range t.random.IntN(1 << t.random.IntN(7)) {
		requests[t.random.IntN(len(requests))].Done()
	}
}

// cancel ends a request, and says whether it completed all the same.
func (t *testCase) cancel(r request) (got status, completed bool) {
	r.Cancel()
	got, err := r.Wait(t.ctx)
	t.inTime("a cancelled request to end")
	if !errors.Is(err, context.Canceled) {
		t.ok(err, "a cancelled request")
	}
	return got, err == nil
}

func checkCancelReceiveRace(t *testCase, b, a *endpoint) {
	for id := range t.repeats(races) {
		size := raceSize(id)
		receive, send := b.expect(1, size), a.post(1, id, size)
		t.progressRandomly(send, receive.request)
		status, completed := t.cancel(receive.request)
		if completed {
			t.ok(compare(receive.buf[:status.Len], id, size), describe("receiving", id, size))
		}
		scribble(receive.buf)
		if !completed {
			b.recv(1, id, size)
		}
		t.waitAll(send)
		t.requireAllReceived(a, b)
		t.require(scribbled(receive.buf), "a buffer of %d bytes was written after its receive had ended", size)
	}
}

func checkCancelSendRace(t *testCase, a, b *endpoint) {
	const markerSize = 9
	for id := range t.repeats(races) {
		size := raceSize(id)
		data := payload(id, size)
		receive, send := b.expect(1, size), a.PostSend(a.peer, 1, data)
		t.progressRandomly(send, receive.request)
		_, completed := t.cancel(send)
		scribble(data)

		a.send(1, id, markerSize)
		status := t.wait(receive.request, describe("receiving", id, size))
		if status.Len == markerSize && !completed {
			t.ok(compare(receive.buf[:markerSize], id, markerSize), "the message after a cancelled one")
			scribble(receive.buf)
		} else {
			t.ok(compare(receive.buf[:status.Len], id, size), describe("receiving", id, size))
			scribble(receive.buf)
			b.recv(1, id, markerSize)
		}
		t.requireAllReceived(a, b)
		t.require(scribbled(receive.buf), "a buffer of %d bytes was written after its receive had ended", size)
	}
}

func checkCancelKeepsOrder(t *testCase, b, a *endpoint) {
	for round := range t.repeats(races / 4) {
		sends := []request{a.post(1, round, 1<<20), a.post(1, round+1, small)}
		t.roundTrip(a, b)
		first, second := b.expect(1, 1<<20), b.expect(1, 1<<20)
		t.progressRandomly(sends[0], first.request)
		// The later message has matched, so the earlier one cannot go back.
		first.Cancel()
		first.requireMessage(1, round, 1<<20)
		second.requireMessage(1, round+1, small)
		t.waitAll(sends...)
	}
}

// whileStopped runs f while the endpoint is blocked in its next Poll.
func (p *endpoint) whileStopped(f func()) {
	pauseEndpoint(p.handle)
	defer resumeEndpoint(p.handle)
	f()
}

func checkCancelStoppedPeer(t *testCase, a, b *endpoint) {
	const size = 8 << 20

	send := a.post(1, 1, size)
	b.awaitMessage(1)
	var receive postedRecv
	var completed bool
	a.whileStopped(func() {
		receive = b.expect(1, size)
		receive.Done()
		_, completed = t.cancel(receive.request)
		scribble(receive.buf[:size])
	})
	if !completed {
		b.recv(1, 1, size)
	}
	t.waitAll(send)
	t.roundTrip(a, b)
	t.require(scribbled(receive.buf[:size]), "a peer that woke wrote to the buffer of a cancelled receive")

	data := payload(2, size)
	receive = b.expect(2, size)
	b.whileStopped(func() {
		send = a.PostSend(a.peer, 2, data)
		send.Done()
		_, completed = t.cancel(send)
		scribble(data)
	})
	t.require(!completed, "a large send to a stopped peer completed")
	a.send(2, 3, small)
	status := t.wait(receive.request, "the receive of a cancelled send")
	t.ok(compare(receive.buf[:status.Len], 3, small), "the message after a cancelled one")
}
