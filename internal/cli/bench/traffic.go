package bench

import (
	"bytes"
	"context"
	"os"

	"github.com/weft-fabric/weft/fabric"
)

// traffic is one side's loops for one size. They read no clock and allocate nothing.
type traffic struct {
	peer     *fabric.Peer
	role     Role
	out, in  []byte
	window   [][]byte // the same buffer throughout, unless there is a verifier or a rotation
	requests []fabric.Request
	reply    []byte
	verifier *verifier // nil unless Plan.Verify
	rotation *rotation // nil unless Plan.Rotate
}

func newTraffic(peer *fabric.Peer, role Role, plan Plan, size int) *traffic {
	t := &traffic{
		peer: peer, role: role,
		out: newBuffer(size), in: newBuffer(size), reply: newBuffer(1),
		window: make([][]byte, plan.Window), requests: make([]fabric.Request, plan.Window),
	}
	for i := range t.window {
		switch {
		case plan.Verify && plan.slots() > 1 && i > 0:
			t.window[i] = newBuffer(size)
		case role == Sender:
			t.window[i] = t.out
		default:
			t.window[i] = t.in
		}
	}
	if plan.Verify {
		t.verifier = newVerifier(role, size)
	}
	if plan.Rotate {
		t.rotation = &rotation{out: newBufferRing(size, plan.slots()), in: newBufferRing(size, plan.slots())}
	}
	return t
}

// newBuffer returns whole pages that have been written to. Untouched ones would
// all be the kernel's zero page, and so always be in the cache.
func newBuffer(size int) []byte {
	page := os.Getpagesize()
	return bytes.Repeat([]byte{1}, (size/page+1)*page)[:size]
}

func (t *traffic) pingPong(ctx context.Context, roundTrips int) error {
	for range roundTrips {
		if t.rotation != nil {
			t.out, t.in = t.rotation.out.next(), t.rotation.in.next()
		}
		if t.role == Sender {
			if err := t.send(ctx); err != nil {
				return err
			}
		}
		status, err := t.peer.Recv(ctx, tagData, t.in)
		if t.rotation != nil {
			t.rotation.read(t.in)
		}
		if err == nil && t.verifier != nil {
			err = t.verifier.check(t.in[:status.Len])
		}
		if err == nil && t.role == Receiver {
			err = t.send(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *traffic) send(ctx context.Context) error {
	if t.verifier != nil {
		t.verifier.fill(t.out)
	}
	return t.peer.Send(ctx, tagData, t.out)
}

func (t *traffic) stream(ctx context.Context, windows int) error {
	move := t.sendWindow
	if t.role == Receiver {
		move = t.receiveWindow
	}
	for range windows {
		if err := move(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *traffic) sendWindow(ctx context.Context) error {
	peer, requests := t.peer, t.requests[:len(t.window)]
	if t.rotation != nil {
		t.rotation.out.refill(t.window)
	}
	reply := peer.PostRecv(tagData, t.reply)
	for i, buf := range t.window {
		if t.verifier != nil {
			t.verifier.fill(buf)
		}
		requests[i] = peer.PostSend(tagData, buf)
	}
	if err := waitAll(ctx, requests); err != nil {
		return err
	}
	_, err := reply.Wait(ctx)
	return err
}

func (t *traffic) receiveWindow(ctx context.Context) error {
	peer, requests := t.peer, t.requests[:len(t.window)]
	if t.rotation != nil {
		t.rotation.in.refill(t.window)
	}
	for i, buf := range t.window {
		requests[i] = peer.PostRecv(tagData, buf)
	}
	wait := waitAll
	if t.verifier != nil {
		wait = t.waitAndVerify
	}
	if err := wait(ctx, requests); err != nil {
		return err
	}
	if t.rotation != nil {
		t.rotation.read(t.window...)
	}
	return peer.Send(ctx, tagData, t.reply)
}

func waitAll(ctx context.Context, requests []fabric.Request) error {
	for _, request := range requests {
		if _, err := request.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *traffic) waitAndVerify(ctx context.Context, receives []fabric.Request) error {
	for i, request := range receives {
		status, err := request.Wait(ctx)
		if err == nil {
			err = t.verifier.check(t.window[i][:status.Len])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
