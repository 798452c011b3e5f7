package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// A habit is something that a program does about a peer that is about to die. Its
// result is called afterwards, and reports whether that has told the program of the death.
type habit func(ctx context.Context, e *fabric.Endpoint, peer *fabric.Peer) (afterwards func() (told bool))

func untold() bool { return false }

func isLost(_ fabric.Status, err error) bool { return errors.Is(err, fabric.ErrPeerLost) }

var habits = map[string]habit{
	"a receive that nobody waits for": func(_ context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		request := peer.PostRecv(9, nil)
		return func() bool { return !request.Done() }
	},
	"a claim that is discarded": func(ctx context.Context, e *fabric.Endpoint, peer *fabric.Peer) func() bool {
		message, _ := e.Claim(ctx, fabric.Match{From: peer, Tag: unreceivedTag})
		return func() bool {
			message.Discard()
			return false
		}
	},
	"a queue that nobody reads": func(_ context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		peer.PostRecv(9, nil).Notify(new(fabric.Queue), 0)
		return untold
	},
	"an error about something else": func(ctx context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return func() bool { return isLost(peer.Recv(ended, 9, nil)) }
	},
	"a library's receive": func(ctx context.Context, e *fabric.Endpoint, peer *fabric.Peer) func() bool {
		return func() bool { return !isLost(e.Space("").Background().Recv(ctx, fabric.Match{From: peer, Tag: 9}, nil)) }
	},
	"told by a receive": func(ctx context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		request := peer.PostRecv(9, nil)
		return func() bool { return isLost(request.Wait(ctx)) }
	},
	"told by a queue": func(ctx context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		var queue fabric.Queue
		peer.PostRecv(9, nil).Notify(&queue, 0)
		return func() bool {
			var c [1]fabric.Completion
			_, _ = queue.Wait(ctx, c[:]) // an error leaves c empty
			return isLost(c[0].Status, c[0].Err)
		}
	},
	"told by a probe": func(ctx context.Context, e *fabric.Endpoint, peer *fabric.Peer) func() bool {
		return func() bool { return isLost(e.Probe(ctx, fabric.Match{From: peer, Tag: 9})) }
	},
	"told by Err": func(_ context.Context, _ *fabric.Endpoint, peer *fabric.Peer) func() bool {
		return func() bool { return peer.Err() != nil }
	},
}

const unreceivedTag = 77

var announceUnreceived = lab.NewTask("announce a message", func(ctx context.Context, r *lab.Rank, token string) error {
	r.Peer(token).PostSendSync(unreceivedTag, nil)
	// Flush covers only completed sends, and so the announcement only if one follows it.
	return errors.Join(r.Peer(token).Send(ctx, 0, nil), r.Peer(token).Flush(ctx))
})

type habitOrder struct{ Token, Habit string }

var loseTenMessages = lab.NewRole("lose ten messages", func(ctx context.Context, r *lab.Rank, order habitOrder) (told bool, _ error) {
	peer := r.Peer(order.Token)
	afterwards := habits[order.Habit](ctx, r.Endpoint(), peer)
	for range 10 {
		if err := peer.Send(ctx, 1, []byte("lost")); err != nil {
			return false, err
		}
	}
	r.Step()
	<-peer.Done()
	return afterwards(), nil
})

func TestCloseReportsALossUnlessACallerWasHandedIt(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		for name := range habits {
			a, victim := connected(t, host, host)
			announceUnreceived.Run(victim, a.Token)
			victim.Stop()
			losing := loseTenMessages.Start(a, habitOrder{victim.Token, name})
			losing.AwaitStep()
			victim.Kill()
			told := losing.Wait()
			require.Equal(t, name[:4] == "told", told, name)
			if err := a.Close(); told {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorIs(t, err, fabric.ErrPeerLost, name)
				assert.ErrorContains(t, err, "up to 10 messages", name)
			}
		}
	}, shm, tcp)
}

var sendAndClose = lab.NewTask("send and close", func(ctx context.Context, r *lab.Rank, token string) error {
	err := r.Peer(token).Send(ctx, 1, []byte("last"))
	r.Step()
	return errors.Join(err, r.Endpoint().Close())
})

func TestCloseNeedsTheOtherProcessToHaveTakenTheMessage(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		a, b := connected(t, host, host)
		b.Stop()
		closing := sendAndClose.Start(a, b.Token)
		closing.AwaitStep()
		time.Sleep(100 * time.Millisecond)
		b.Kill()
		assert.ErrorIs(t, closing.Err(), fabric.ErrPeerLost, "killed during Close")

		a, b = connected(t, host, host)
		b.Kill()
		assert.ErrorIs(t, sendAndClose.Start(a, b.Token).Err(), fabric.ErrPeerLost, "dead already")

		a, b = connected(t, host.With(peerTimeout(time.Second)), host)
		b.Stop()
		assert.ErrorContains(t, sendAndClose.Start(a, b.Token).Err(), "may not have been delivered", "stopped throughout")

		a, b = connected(t, host, host)
		b.Stop()
		closing = sendAndClose.Start(a, b.Token)
		closing.AwaitStep()
		b.Resume()
		assert.NoError(t, closing.Err(), "resumed in time")
	}, shm, tcp)
}

type forgottenOrder struct {
	Token      string
	Expendable bool
}

var postAndForget = lab.NewTask("post and forget", func(_ context.Context, r *lab.Rank, order forgottenOrder) error {
	peer, space := r.Peer(order.Token), r.Endpoint().Space("")
	if order.Expendable {
		space = space.Expendable()
		space.PostSend(peer, 1, nil)
	}
	space.PostSend(peer, 1, make([]byte, mib))
	r.Step()
	<-peer.Done()
	space.PostSend(peer, 1, nil)
	return nil
})

func TestCloseReportsFailedSendsThatNobodyWaitedFor(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		for _, expendable := range []bool{false, true} {
			a, b := connected(t, host, host)
			b.Stop()
			posting := postAndForget.Start(a, forgottenOrder{b.Token, expendable})
			posting.AwaitStep()
			b.Kill()
			posting.Wait()
			if err := a.Close(); expendable {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, "up to 2 messages")
			}
		}
	}, shm, tcp)
}

// loseMany has each peer miss a message, and hears of it from all but the last to end.
var loseMany = lab.NewTask("lose many", func(ctx context.Context, r *lab.Rank, tokens []string) error {
	peers := make([]*fabric.Peer, len(tokens))
	for i, token := range tokens {
		peers[i] = r.Peer(token)
		peers[i].PostSend(1, nil)
	}
	r.Step()
	for _, peer := range peers {
		<-peer.Done()
	}
	for _, peer := range peers[1:] {
		if peer.Err() == nil {
			return fmt.Errorf("%v has not ended", peer)
		}
	}
	return ctx.Err()
})

func TestCloseReportsALossAmongManyThatWereTold(t *testing.T) {
	host := shm.host(t)
	t.Parallel()
	a, many, last := host.Start(), host.Spawn(), host.Start()
	tokens := append([]string{last.Token}, openClients.Run(many, clientsOrder{Server: a.Token, Count: 100})...)
	many.Stop()
	last.Stop()
	losing := loseMany.Start(a, tokens)
	losing.AwaitStep()
	many.Kill()
	lab.Await(t, "they have ended", func() bool { return len(a.Logged("peer ended")) == 100 })
	last.Kill()
	losing.Wait()
	assert.ErrorIs(t, a.Close(), fabric.ErrPeerLost)
}
