package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// overtakenSize is announced on tcp, and on shm may be either read directly or asked for.
const overtakenSize = 100 * kib

var announceThenSend = lab.NewTask("announce, then send", func(ctx context.Context, r *lab.Rank, token string) error {
	peer := r.Peer(token)
	peer.PostSend(1, make([]byte, overtakenSize))
	if err := peer.Send(ctx, 1, []byte("second")); err != nil {
		return err
	}
	return peer.Flush(ctx)
})

var cancelOvertaken = lab.NewTask("cancel an overtaken receive", func(ctx context.Context, r *lab.Rank, token string) error {
	peer := r.Peer(token)
	first := peer.PostRecv(1, make([]byte, overtakenSize))
	if _, err := peer.Recv(ctx, 1, make([]byte, 8)); err != nil {
		return err
	}
	first.Cancel()
	r.Step()
	_, err := first.Wait(ctx)
	return err
})

// A receive that says it was cancelled has consumed no message, so this one may not say so.
func TestACancelledReceiveReportsAMessageThatDiedWithItsSender(t *testing.T) {
	host := lab.Loopback(t).With("FI_PROVIDER=tcp")
	sender, receiver := host.Start(), host.Start()
	require.NoError(t, sender.Connect(receiver))
	announceThenSend.Run(sender, receiver.Token)
	sender.Stop()
	receiving := cancelOvertaken.Start(receiver, sender.Token)
	receiving.AwaitStep()
	sender.Kill()
	require.ErrorIs(t, receiving.Err(), fabric.ErrPeerLost)
}

func TestAnOvertakenReceiveNeedsNoHelpFromAStoppedSender(t *testing.T) {
	t.Parallel()
	sender, receiver := connected(t, shm.host(t), shm.host(t))
	requireDirectCopies(t, receiver, offerRegion.Run(sender, lab.None{}))
	for range 5 { // by the third, the receiver tries asking
		announceThenSend.Run(sender, receiver.Token)
		sender.Stop()
		receiving := cancelOvertaken.Start(receiver, sender.Token)
		receiving.AwaitStep()
		require.NoError(t, receiving.Err())
		sender.Resume()
	}
}

const crowdedReceives = 200

// A tagging gives each of many messages its tag, and its receive the bits to ignore.
type tagging struct {
	Token        string
	Step, Ignore fabric.Tag
}

var announceMany = lab.NewTask("announce many", func(ctx context.Context, r *lab.Rank, order tagging) error {
	peer := r.Peer(order.Token)
	for i := range crowdedReceives {
		peer.PostSend(fabric.Tag(i)*order.Step, lab.Payload(i, overtakenSize))
	}
	return peer.Send(ctx, fabric.AnyTag, nil)
})

var receiveManyBriefly = lab.NewTask("receive many, briefly", func(ctx context.Context, r *lab.Rank, order tagging) error {
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	errs := make(chan error)
	for i := range fabric.Tag(crowdedReceives) {
		go func() {
			_, err := r.Endpoint().Recv(brief, fabric.Match{Tag: i * order.Step, Ignore: order.Ignore}, make([]byte, overtakenSize))
			errs <- err
		}()
	}
	for range crowdedReceives {
		if err := <-errs; !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("a receive gave %q", fmt.Sprint(err))
		}
	}
	return nil
})

var receiveManyInOrder = lab.NewTask("receive many, in order", func(ctx context.Context, r *lab.Rank, _ lab.None) error {
	buf := make([]byte, overtakenSize)
	for i := range crowdedReceives {
		if _, err := r.Endpoint().Recv(ctx, fabric.Match{Ignore: fabric.AnyTag}, buf); err != nil {
			return err
		}
		if !bytes.Equal(buf, lab.Payload(i, overtakenSize)) {
			return fmt.Errorf("message %d is wrong", i)
		}
	}
	return nil
})

var awaitLastTag = lab.NewTask("await the last tag", func(ctx context.Context, r *lab.Rank, token string) error {
	_, err := r.Peer(token).Recv(ctx, fabric.AnyTag, nil)
	return err
})

func TestDeadlinesHoldForManyReceivesFromAStoppedSender(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		sender, receiver := connected(t, host, host)
		for _, order := range []tagging{{Step: 1}, {Step: 0}, {Step: 1, Ignore: fabric.AnyTag}} {
			order.Token = receiver.Token
			announceMany.Run(sender, order)
			awaitLastTag.Run(receiver, sender.Token)
			sender.Stop()
			receiveManyBriefly.Run(receiver, order)
			sender.Resume()
			receiveManyInOrder.Run(receiver, lab.None{})
		}
	}, shmTwoCopy, tcp)
}
