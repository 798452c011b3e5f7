package main

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// In both protocols, an empty message ends the run.
var (
	messages     = protocol{client: lab.NewRole("send", sendMessages), server: lab.NewRole("receive", receiveMessages)}
	messageCalls = protocol{client: lab.NewRole("call", callByMessage), server: lab.NewRole("answer", answerByMessage)}
)

const inFlight = 16

func sendMessages(stop context.Context, r *lab.Rank, l load) (int, error) {
	ctx, peer, data := context.Background(), r.Peer(l.Address), lab.Payload(0, l.Size)
	var requests [inFlight]fabric.Request
	for i := range requests {
		requests[i] = peer.PostSend(0, data)
	}
	r.Step()
	posted := inFlight
	for done := 0; done < posted; done++ {
		if _, err := requests[done%inFlight].Wait(ctx); err != nil {
			return 0, err
		}
		if stop.Err() == nil {
			requests[done%inFlight] = peer.PostSend(0, data)
			posted++
		}
	}
	return posted, peer.Send(ctx, 0, nil)
}

// receiveMessages gives every receive the same buffer, as weft bench does, so that it uses
// no more cache than a socket's reader. All the messages hold the same bytes.
func receiveMessages(_ context.Context, r *lab.Rank, l load) (int, error) {
	ctx, endpoint, buf := context.Background(), r.Endpoint(), make([]byte, l.Size)
	var requests [inFlight]fabric.Request
	for i := range requests {
		requests[i] = endpoint.PostRecv(fabric.Match{}, buf)
	}
	r.Step()
	for total, n := 0, 0; ; n++ {
		status, err := requests[n%inFlight].Wait(ctx)
		if err != nil {
			return 0, err
		}
		if status.Len == 0 {
			for _, request := range requests {
				request.Cancel()
				_, _ = request.Wait(ctx) // cancelled, or stale
			}
			return total / l.Size, lab.CheckPayload(buf, 0, l.Size)
		}
		total += status.Len
		r.CountReceived(status.Len)
		requests[n%inFlight] = endpoint.PostRecv(fabric.Match{}, buf)
	}
}

func callByMessage(stop context.Context, r *lab.Rank, l load) (int, error) {
	ctx, peer := context.Background(), r.Peer(l.Address)
	r.Step()
	calls, err := callUntil(stop, r, l, func(request, reply []byte) error {
		err := peer.Send(ctx, 0, request)
		if err == nil {
			_, err = peer.Recv(ctx, 0, reply)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return calls, peer.Send(ctx, 0, nil)
}

func answerByMessage(_ context.Context, r *lab.Rank, l load) (int, error) {
	ctx, endpoint, request := context.Background(), r.Endpoint(), make([]byte, requestSize)
	r.Step()
	for calls := 0; ; calls++ {
		status, err := endpoint.Recv(ctx, fabric.Match{}, request)
		if err != nil || status.Len == 0 {
			return calls, err
		}
		if err := status.From.Send(ctx, 0, replyTo(request, l.Size)); err != nil {
			return 0, err
		}
	}
}
