package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestCancellingRacesWithCompletion(t *testing.T) {
	onMedia(t, between(checkCancelRaces), shm, tcp)
}

func checkCancelRaces(t *testing.T, senders, receivers lab.Host) {
	const batch = 250 // which is never mistaken for a hang
	sender, receiver := connected(t, senders, receivers)
	var sends, receives tally
	for range fullOr(10_000, 500) / batch {
		sending := raceSends.Start(sender, contest{receiver.Token, batch, sends})
		receives = raceReceives.Run(receiver, contest{sender.Token, batch, receives})
		sends = sending.Wait()
	}
	t.Logf("sends: %+v, receives: %+v", sends, receives)
	assert.Positive(t, min(sends.Done, sends.Cancelled, receives.Done, receives.Cancelled), "one side always won")

	closeWithReceivesPosted.Run(receiver, sender.Token)
	closeAll(t, sender)
}

type contest struct {
	Peer   string
	Rounds int
	SoFar  tally
}

type tally struct {
	Done, Cancelled int
	Delay           time.Duration // before cancelling; it grows when that wins, and shrinks when it loses
}

// A round is a call from the receiver, a message that both sides try to cancel,
// and the sender's verdict on whether that was sent.
const (
	racedTag fabric.Tag = iota
	verdictTag
	callTag
)

func racedSize(round int) int { return []int{8, kib, 8, 20 * kib, 0, 80 * kib, 64}[round%7] }

// A racer cancels requests at about the moment when they would complete.
type racer struct {
	tally
	queue fabric.Queue
}

// race reports whether the request completed.
func (r *racer) race(ctx context.Context, request fabric.Request) (fabric.Status, bool, error) {
	id, delay := uint64(r.Done+r.Cancelled), unix.NsecToTimespec(int64(r.Delay))
	request.Notify(&r.queue, id)
	go func() {
		if delay.Nano() > 0 {
			_ = unix.Nanosleep(&delay, nil) // timers are too coarse, and waking early is harmless
		}
		request.Cancel() // which may be so late that another request has taken its place
	}()
	var results [2]fabric.Completion
	n, err := r.queue.Wait(ctx, results[:])
	switch result := results[0]; {
	case err != nil:
		return fabric.Status{}, false, err
	case n != 1 || result.ID != id:
		return fabric.Status{}, false, fmt.Errorf("operation %d gave the results %+v", id, results[:n])
	case errors.Is(result.Err, context.Canceled):
		r.Cancelled++
		r.Delay += r.Delay/8 + 5*time.Microsecond
		return fabric.Status{}, false, nil
	default:
		r.Done++
		r.Delay = max(0, r.Delay/2-5*time.Microsecond)
		return result.Status, true, result.Err
	}
}

var raceSends = lab.NewRole("race sends", func(ctx context.Context, r *lab.Rank, c contest) (tally, error) {
	peer, racer := r.Peer(c.Peer), &racer{tally: c.SoFar}
	for round := range c.Rounds {
		if _, err := peer.Recv(ctx, callTag, nil); err != nil {
			return tally{}, err
		}
		_, sent, err := racer.race(ctx, peer.PostSendSync(racedTag, lab.Payload(round, racedSize(round))))
		var verdict []byte
		if sent {
			verdict = []byte{1}
		}
		if err := errors.Join(err, peer.Send(ctx, verdictTag, verdict)); err != nil {
			return tally{}, err
		}
	}
	return racer.tally, nil
})

var raceReceives = lab.NewRole("race receives", func(ctx context.Context, r *lab.Rank, c contest) (tally, error) {
	peer, racer, buf := r.Peer(c.Peer), &racer{tally: c.SoFar}, make([]byte, 80*kib)
	for round := range c.Rounds {
		if err := raceReceive(ctx, racer, r.Endpoint(), peer, round, buf); err != nil {
			return tally{}, fmt.Errorf("round %d: %w", round, err)
		}
	}
	return racer.tally, nil
})

func raceReceive(ctx context.Context, racer *racer, endpoint *fabric.Endpoint, peer *fabric.Peer, round int, buf []byte) error {
	either := fabric.Match{From: peer, Ignore: racedTag ^ verdictTag}
	request := endpoint.PostRecv(either, buf)
	if err := peer.Send(ctx, callTag, nil); err != nil {
		return err
	}
	status, received, err := racer.race(ctx, request)
	if err == nil && !received {
		status, err = endpoint.Recv(ctx, either, buf)
	}
	arrivals := 0
	for ; err == nil && status.Tag == racedTag; arrivals++ {
		err = lab.CheckPayload(buf[:status.Len], round, racedSize(round))
		if err == nil {
			status, err = endpoint.Recv(ctx, either, buf)
		}
	}
	if sent := status.Len > 0; err == nil && (arrivals > 1 || sent && arrivals == 0) {
		err = fmt.Errorf("the message arrived %d times", arrivals)
	}
	return err
}

// closeWithReceivesPosted checks that each has its one result when Close returns.
var closeWithReceivesPosted = lab.NewTask("close with receives posted", func(ctx context.Context, r *lab.Rank, token string) error {
	endpoint, peer := r.Endpoint(), r.Peer(token)
	var requests []fabric.Request
	for tag := range fabric.Tag(50) {
		requests = append(requests, peer.PostRecv(tag, make([]byte, kib)), endpoint.PostRecv(fabric.Match{Tag: tag}, make([]byte, kib)))
	}
	if err := endpoint.Close(); err != nil {
		return err
	}
	for i, request := range requests {
		if !request.Done() {
			return fmt.Errorf("receive %d outlived Close", i)
		}
		for _, want := range []error{fabric.ErrClosed, fabric.ErrStale} {
			if err := waitAll(ctx, request); !errors.Is(err, want) {
				return errors.Join(fmt.Errorf("receive %d should have given %q", i, want.Error()), err)
			}
		}
	}
	return nil
})
