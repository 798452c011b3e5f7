package test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/lab"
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
