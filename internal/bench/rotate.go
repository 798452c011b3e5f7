package bench

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

const (
	cacheLine = 64

	// bufferRingSize is several times a large last-level cache.
	bufferRingSize = 128 << 20
)

// A bufferRing hands out buffers that have left the cache since their last use.
type bufferRing struct {
	memory           []byte
	size, stride, at int
}

func newBufferRing(size, inFlight int) bufferRing {
	stride := max(1, (size+cacheLine-1)/cacheLine) * cacheLine
	return bufferRing{memory: newBuffer(max(bufferRingSize/stride, inFlight, 2) * stride), size: size, stride: stride}
}

func (c *bufferRing) next() []byte {
	c.at = (c.at + c.stride) % len(c.memory)
	return c.memory[c.at:][:c.size]
}

// A rotation is traffic between cold buffers, whose receiver reads every cache line.
type rotation struct {
	peer     *fabric.Peer
	role     Role
	out, in  bufferRing
	window   [][]byte
	requests []fabric.Request
	reply    []byte
	sum      byte // keeps the reads from being optimised away
}

func newRotation(peer *fabric.Peer, role Role, plan Plan, size int) *rotation {
	return &rotation{
		peer: peer, role: role, out: newBufferRing(size, plan.slots()), in: newBufferRing(size, plan.slots()),
		window: make([][]byte, plan.Window), requests: make([]fabric.Request, plan.Window), reply: newBuffer(1),
	}
}

func (r *rotation) read(buf []byte) {
	var sum byte
	for i := 0; i < len(buf); i += cacheLine {
		sum += buf[i]
	}
	r.sum += sum
}

func (r *rotation) pingPong(ctx context.Context, roundTrips int) (err error) {
	for n := 0; n < 2*roundTrips && err == nil; n++ {
		if (n%2 == 0) == (r.role == Sender) {
			err = r.peer.Send(ctx, tagData, r.out.next())
			continue
		}
		buf := r.in.next()
		_, err = r.peer.Recv(ctx, tagData, buf)
		r.read(buf)
	}
	return err
}

func (r *rotation) stream(ctx context.Context, windows int) (err error) {
	for ; windows > 0 && err == nil; windows-- {
		if r.role == Sender {
			err = r.sendWindow(ctx)
		} else {
			err = r.receiveWindow(ctx)
		}
	}
	return err
}

func (r *rotation) sendWindow(ctx context.Context) error {
	for i := range r.requests {
		r.requests[i] = r.peer.PostSend(tagData, r.out.next())
	}
	if err := waitAll(ctx, r.requests); err != nil {
		return err
	}
	_, err := r.peer.Recv(ctx, tagData, r.reply)
	return err
}

func (r *rotation) receiveWindow(ctx context.Context) error {
	for i := range r.window {
		r.window[i] = r.in.next()
		r.requests[i] = r.peer.PostRecv(tagData, r.window[i])
	}
	if err := waitAll(ctx, r.requests); err != nil {
		return err
	}
	for _, buf := range r.window {
		r.read(buf)
	}
	return r.peer.Send(ctx, tagData, r.reply)
}
