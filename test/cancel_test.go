package test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

const (
	hugeSize = 64 * mib
	hugeTag  = fabric.Tag(1)
	// A follow-up message shows that its sender is running and has moved on.
	followUpSize = 8

	// fullVigil is how long a buffer is watched for late writes.
	fullVigil = 2 * time.Second
)

func TestACancelledReceiveLeavesItsBufferAlone(t *testing.T) {
	onMedia(t, between(checkCancelledReceive))
}

func TestACancelledSendNeverShowsItsRefilledBuffer(t *testing.T) {
	onMedia(t, between(checkCancelledSend))
}

func checkCancelledReceive(t *testing.T, senders, receivers lab.Host) {
	sender, receiver := connected(t, senders, receivers)
	watch := fullOr(fullVigil, 0)
	untilCaughtPartWay(t, func(dawdle func()) bool {
		sending := sendHuge.Start(sender, receiver.Token)
		receiving := receiveAndCancel.Start(receiver, vigil{sender.Token, watch})
		receiving.AwaitStep()
		dawdle()
		sender.Stop()
		receiving.Cancel()
		receiving.AwaitStep()
		sender.Resume()
		sending.Wait()
		partWay := receiving.Wait()
		if partWay {
			watch = 0 // once is enough
		}
		return partWay
	})
}

func checkCancelledSend(t *testing.T, senders, receivers lab.Host) {
	sender, receiver := connected(t, senders, receivers)
	untilCaughtPartWay(t, func(dawdle func()) bool {
		receiving := receiveWholeOrNothing.Start(receiver, sender.Token)
		receiving.AwaitStep()
		sending := sendAndCancel.Start(sender, receiver.Token)
		sending.AwaitStep()
		dawdle()
		receiver.Stop()
		sending.Cancel()
		sending.AwaitStep()
		receiver.Resume()
		sending.Wait()
		return receiving.Wait()
	})
}

// untilCaughtPartWay repeats a race until the cancellation has twice won with
// some of the message moved. Whichever way a round goes, it must be safe.
func untilCaughtPartWay(t *testing.T, race func(dawdle func()) (partWay bool)) {
	t.Helper()
	dice, caught := newDice(t), 0
	for round := range 60 {
		// No one span suits both shared memory and a shaped link on a busy host.
		if race(func() { dice.dawdle(2 * time.Millisecond << (round % 5)) }) {
			caught++
		}
		if caught == 2 {
			return
		}
	}
	t.Fatalf("only %d cancellations came in mid-transfer", caught)
}

var sendHuge = lab.NewTask("send huge", func(ctx context.Context, r *lab.Rank, token string) error {
	peer := r.Peer(token)
	if err := peer.Send(ctx, hugeTag, lab.Payload(1, hugeSize)); err != nil {
		return err
	}
	return peer.Send(ctx, hugeTag, lab.Payload(2, followUpSize))
})

type vigil struct {
	Sender string
	Length time.Duration
}

// receiveAndCancel steps once it has posted, and again once it has refilled the
// buffer. It reports whether it was cancelled part-way.
var receiveAndCancel = lab.NewRole("receive and cancel", func(stop context.Context, r *lab.Rank, v vigil) (bool, error) {
	ctx, peer, buf := context.WithoutCancel(stop), r.Peer(v.Sender), make([]byte, hugeSize)
	if err := awaitAnnouncement(ctx, r, peer); err != nil {
		return false, err
	}
	request := peer.PostRecv(hugeTag, buf)
	r.Step()
	_, err := request.Wait(stop)
	cancelled, begun := errors.Is(err, context.Canceled), !isAll(buf, 0)
	if err == nil {
		err = lab.CheckPayload(buf, 1, hugeSize)
	}
	refill(buf)
	r.Step()

	if cancelled && begun {
		time.Sleep(v.Length)
	}
	if cancelled { // it consumed nothing, so the message is still to come
		err = expect(ctx, peer, hugeTag, 1, hugeSize)
	}
	if err == nil {
		err = expect(ctx, peer, hugeTag, 2, followUpSize)
	}
	if err == nil && !isAll(buf, filler) {
		err = errors.New("the buffer was written after its receive had ended")
	}
	return cancelled && begun, err
})

func awaitAnnouncement(ctx context.Context, r *lab.Rank, from *fabric.Peer) error {
	for {
		if _, found := r.Endpoint().Peek(fabric.Match{From: from, Tag: hugeTag}); found {
			return nil
		}
		select {
		case <-from.Done():
			return from.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
}

// sendAndCancel steps once it has posted, and again once it has refilled the buffer.
var sendAndCancel = lab.NewTask("send and cancel", func(stop context.Context, r *lab.Rank, token string) error {
	peer, buf := r.Peer(token), bytes.Clone(lab.Payload(1, hugeSize))
	request := peer.PostSend(hugeTag, buf)
	r.Step()
	if _, err := request.Wait(stop); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	refill(buf)
	r.Step()
	return peer.Send(context.WithoutCancel(stop), hugeTag, lab.Payload(2, followUpSize))
})

// receiveWholeOrNothing steps once it has posted. It reports whether the huge
// message was withdrawn part-way.
var receiveWholeOrNothing = lab.NewRole("receive whole or nothing", func(ctx context.Context, r *lab.Rank, token string) (bool, error) {
	peer, buf := r.Peer(token), make([]byte, hugeSize)
	request := peer.PostRecv(hugeTag, buf)
	r.Step()
	status, err := request.Wait(ctx)
	if err != nil {
		return false, err
	}
	if bytes.Contains(buf, bytes.Repeat([]byte{filler}, 64)) {
		return false, errors.New("bytes written after the send had ended reached the receiver")
	}
	if status.Len == followUpSize {
		return !isAll(buf[followUpSize:], 0), lab.CheckPayload(buf[:followUpSize], 2, followUpSize)
	}
	if err := lab.CheckPayload(buf[:status.Len], 1, hugeSize); err != nil {
		return false, err
	}
	return false, expect(ctx, peer, hugeTag, 2, followUpSize)
})

const filler = 0xEE

// refill copies instead of looping, which the race detector makes slow.
func refill(buf []byte) {
	buf[0] = filler
	for filled := 1; filled < len(buf); filled *= 2 {
		copy(buf[filled:], buf[:filled])
	}
}

func isAll(buf []byte, b byte) bool { return bytes.Count(buf, []byte{b}) == len(buf) }
