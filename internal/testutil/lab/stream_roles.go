package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// A streamEnd is what one side needs to know about a stream.
type streamEnd struct {
	ID   int
	Peer string
	Workload
}

// lastBit is set in the tag of the empty message that ends a stream.
const lastBit fabric.Tag = 1

func (e streamEnd) tag() fabric.Tag { return fabric.Tag(e.ID) << 32 }
func (e streamEnd) window() int     { return cmp.Or(e.Window, 8) }
func (e streamEnd) size(n int) int  { return e.Sizes[scramble(uint64(n))%uint64(len(e.Sizes))] }

// number keeps the payloads of streams that run together apart.
func (e streamEnd) number(n int) int { return e.ID*1000 + n }

// sendStream takes the end of its context as the sign to finish in good order.
var sendStream = NewTask("send a stream", func(stop context.Context, r *Rank, e streamEnd) (err error) {
	ctx := context.WithoutCancel(stop)
	peer, meter := r.Peer(e.Peer), r.meter(e.ID)
	defer func() { meter.end(err) }()
	r.Step()

	more := func(n int) bool { return stop.Err() == nil && (e.Count == 0 || n < e.Count) }
	requests := make([]fabric.Request, e.window())
	for posted, done := 0, 0; ; done++ {
		// Refilling half a window at a time lets small messages travel together.
		refill := err == nil && posted-done <= len(requests)/2
		for ; refill && posted-done < len(requests) && more(posted); posted++ {
			requests[posted%len(requests)] = peer.PostSend(e.tag(), Payload(e.number(posted), e.size(posted)))
		}
		if done == posted {
			break
		}
		status, failure := requests[done%len(requests)].Wait(ctx)
		err = cmp.Or(err, failure)
		if err == nil {
			meter.count(status.Len, nil)
		}
	}
	if err != nil {
		return err
	}
	return peer.Send(ctx, e.tag()|lastBit, nil)
})

var receiveStream = NewTask("receive a stream", func(ctx context.Context, r *Rank, e streamEnd) (err error) {
	endpoint, meter := r.Endpoint(), r.meter(e.ID)
	defer func() { meter.end(err) }()
	match := fabric.Match{From: r.Peer(e.Peer), Tag: e.tag(), Ignore: lastBit}

	buffers := make([][]byte, e.window())
	requests := make([]fabric.Request, e.window())
	for i := range requests {
		buffers[i] = make([]byte, slices.Max(e.Sizes))
		requests[i] = endpoint.PostRecv(match, buffers[i])
	}
	r.Step()

	for n := 0; ; n++ {
		i := n % len(requests)
		status, err := requests[i].Wait(ctx)
		if err != nil || status.Tag&lastBit != 0 {
			late := cancelAll(ctx, slices.Delete(requests, i, i+1))
			if err == nil && late > 0 {
				meter.count(0, errors.New("a message came after the last"))
			}
			return err
		}
		wrong := CheckPayload(buffers[i][:status.Len], e.number(n), e.size(n))
		if wrong != nil {
			wrong = fmt.Errorf("message %d: %w", n, wrong)
		}
		meter.count(status.Len, wrong)
		requests[i] = endpoint.PostRecv(match, buffers[i])
	}
})

// cancelAll ends the requests, and returns how many had completed.
func cancelAll(ctx context.Context, requests []fabric.Request) (completed int) {
	for _, request := range requests {
		request.Cancel()
		if _, err := request.Wait(ctx); err == nil {
			completed++
		}
	}
	return completed
}
