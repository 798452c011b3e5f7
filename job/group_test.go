package job

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestGroupsKeepTheirMessagesApart(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	reversed := derive(t, worlds, func(g *Group) (*Group, error) { return g.Split(ctx, 0, -g.Rank()) })
	again := derive(t, worlds, func(g *Group) (*Group, error) { return g.Split(ctx, 0, -g.Rank()) })

	anything := Match{From: AnySource, Ignore: fabric.AnyTag}
	raw := worlds[1].Endpoint().PostRecv(fabric.Match{Ignore: fabric.AnyTag}, nil)
	others := []Request{worlds[1].PostMatch(anything, nil), again[1].PostMatch(anything, nil), worlds[1].Self().PostMatch(anything, nil)}
	buf := make([]byte, 8)
	wanted := reversed[1].PostMatch(anything, buf)
	allSucceed(t, reversed, barrierIn(ctx))
	allSucceed(t, worlds, barrierIn(ctx))

	require.NoError(t, reversed[0].Send(ctx, 1, fabric.AnyTag, []byte("hi")))
	status, err := wanted.Wait(ctx)
	require.NoError(t, err)
	assert.Equal(t, Status{From: 2, Tag: fabric.AnyTag, Len: 2}, status)
	assert.False(t, raw.Done())
	for _, request := range others {
		assert.False(t, request.Done())
		request.Cancel()
		_, err := request.Wait(ctx)
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestMessagesAndTheirErrors(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	g, buf := worlds[0], make([]byte, 3)

	require.NoError(t, g.Self().Send(ctx, 0, 5, []byte("me")))
	status, err := g.Self().Recv(ctx, AnySource, 5, buf)
	require.NoError(t, err)
	assert.Equal(t, Status{From: 0, Tag: 5, Len: 2}, status)

	require.NoError(t, worlds[1].Send(ctx, 0, 1<<63, []byte("too long")))
	status, err = g.Recv(ctx, AnySource, 1<<63, buf)
	assert.ErrorIs(t, err, fabric.ErrTruncated)
	assert.ErrorContains(t, err, "receive rank 1")
	assert.Equal(t, Status{From: 1, Tag: 1 << 63, Len: 3}, status)

	assert.EqualError(t, g.Send(ctx, 2, 0, nil), "weft: send: there is no rank 2: the ranks are 0 to 1")
	assert.ErrorContains(t, g.Send(ctx, AnySource, 0, nil), "there is no rank -1")
	_, err = g.Recv(ctx, -2, 0, nil)
	assert.ErrorContains(t, err, "there is no rank -2")
	_, err = Request{}.Wait(ctx)
	assert.ErrorIs(t, err, fabric.ErrStale)

	peer, err := g.Peer(1)
	require.NoError(t, err)
	rank, found := g.RankOf(peer)
	assert.True(t, found && rank == 1)
	_, found = g.Self().RankOf(peer)
	assert.False(t, found)
}

func TestMessageOutlivesASenderThatWasNeverAddressed(t *testing.T) {
	for _, options := range [][]func(*session){nil, {overTCP}} {
		ctx, worlds := patient(t), startJob(t, 2, options...)
		require.NoError(t, worlds[0].Send(ctx, 1, 0, []byte("last words")))
		require.NoError(t, worlds[0].Close())
		sender, err := worlds[1].Endpoint().Accept(ctx)
		require.NoError(t, err)
		<-sender.Done()

		status, err := worlds[1].Recv(ctx, 0, 0, make([]byte, 10))
		require.NoError(t, err)
		assert.Equal(t, 10, status.Len)
		_, err = worlds[1].Recv(ctx, 0, 0, nil)
		assert.ErrorIs(t, err, fabric.ErrPeerClosed)
	}
}

func TestSplit(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 7)
	colors, keys := []int{5, 1 << 40, 5, NoGroup, 5, 1 << 40, 0}, []int{2, 0, -1, 0, 2, 0, 9}
	parts := derive(t, worlds, func(g *Group) (*Group, error) { return g.Split(ctx, colors[g.Rank()], keys[g.Rank()]) })
	require.Nil(t, parts[3])
	require.NoError(t, parts[3].Close())
	require.NoError(t, worlds[3].Close())

	want := map[int][]byte{5: {2, 0, 4}, 1 << 40: {1, 5}, 0: {6}}
	allSucceed(t, without(worlds, 3), func(g *Group) error {
		part := parts[g.Rank()]
		all := make([]byte, part.Size())
		err := part.Allgather(ctx, []byte{byte(g.Rank())}, all)
		assert.Equal(t, want[colors[g.Rank()]], all)
		return err
	})
}

func TestSubgroupRefusesABadList(t *testing.T) {
	ctx, g := patient(t), startJob(t, 2)[0]
	for want, ranks := range map[string][]int{"not in the list": {1}, "no rank 2": {0, 2}, "rank 0 is in the list twice": {0, 1, 0}} {
		_, err := g.Subgroup(ctx, ranks...)
		assert.ErrorContains(t, err, want)
	}
}

func TestSubgroupFailsForOneWhoComesAfterAnotherGaveUp(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for i, ctx := range []context.Context{cancelled, ctx} {
		_, err := worlds[i].Subgroup(ctx, 0, 1)
		require.ErrorIs(t, err, context.Canceled)
	}
	allSucceed(t, firstRanks(ctx, t, worlds, 2), barrierIn(ctx))
}

func TestSubgroupsThatFailLeaveNoMessages(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for round := range 20 {
		allFail(t, worlds, context.Canceled, func(g *Group) error {
			own := ctx
			if g.Rank() == round%len(worlds) {
				own = cancelled
			}
			_, err := g.Subgroup(own, 0, 1, 2, 3, 4)
			return err
		})
	}
	for _, g := range worlds {
		eventually(t, "nothing is unmatched", func() bool { return g.Endpoint().Stats().Unmatched.Messages == 0 })
	}
}

func TestClosingAGroupEndsItsOperationsAndNoOthers(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2)
	pair := firstRanks(ctx, t, worlds, 2)
	require.NoError(t, pair[0].Send(ctx, 1, 1, nil))
	recv := func(g *Group, from int, tag fabric.Tag) error {
		_, err := g.Recv(ctx, from, tag, nil)
		return err
	}
	here, there := make(chan error, 3), make(chan error, 1)
	go func() { here <- recv(pair[0], AnySource, 0) }()
	go func() { here <- pair[0].Send(ctx, 1, 2, make([]byte, 1<<20)) }()
	go func() { here <- pair[0].Barrier(ctx) }()
	go func() { there <- recv(pair[1], 0, 0) }()
	eventually(t, "they all wait", func() bool {
		return waitingIn(pair[0]) == 2 && waitingIn(pair[1]) == 1 && pair[0].coll.phase.Load()%2 == 1
	})

	require.NoError(t, pair[0].Close())
	for range cap(here) {
		assert.ErrorIs(t, <-here, fabric.ErrClosed)
	}
	assert.ErrorIs(t, <-there, fabric.ErrPeerClosed)
	assert.NoError(t, recv(pair[1], 0, 1), "it was sent before Close")
	assert.ErrorIs(t, pair[1].Send(ctx, 0, 0, nil), fabric.ErrPeerClosed)
	assert.ErrorIs(t, pair[0].Send(ctx, 1, 0, nil), fabric.ErrClosed)
	assert.NoError(t, pair[0].Close())
	allSucceed(t, worlds, barrierIn(ctx))
}

func waitingIn(g *Group) int {
	g.waiters.mu.Lock()
	defer g.waiters.mu.Unlock()
	return g.waiters.table.Len()
}

func TestGroupsComeAndGoWithoutPilingUp(t *testing.T) {
	t.Parallel()
	ctx, worlds := patient(t), startJob(t, 4)
	for range 20 {
		parts := derive(t, worlds, func(g *Group) (*Group, error) { return g.Split(ctx, 0, 0) })
		allSucceed(t, parts, func(g *Group) error {
			neverReceived := g.Send(ctx, g.Rank()^1, 0, nil)
			return errors.Join(neverReceived, g.Barrier(ctx), g.Close())
		})
	}

	// Ranks 0 and 3 are no neighbours, so one has not heard that the other has left.
	parts := firstRanks(ctx, t, worlds, 4)
	require.NoError(t, parts[0].Close())
	require.NoError(t, parts[3].Send(ctx, 0, 0, nil))
	_, err := parts[3].Recv(ctx, 0, 0, nil)
	require.ErrorIs(t, err, fabric.ErrPeerClosed)
	allSucceed(t, parts, (*Group).Close)

	for _, g := range worlds {
		eventually(t, "nothing is unmatched", func() bool { return g.Endpoint().Stats().Unmatched.Messages == 0 })
		g.process.notices.mu.Lock()
		assert.Len(t, g.process.notices.handlers, 2, "the world's, and that of calls back")
		g.process.notices.mu.Unlock()
	}
}

func TestClosingTheWorldFreesEverything(t *testing.T) {
	ctx, before := patient(t), runtime.NumGoroutine()
	worlds := startJob(t, 2, namesIn(t.TempDir()))
	part := firstRanks(ctx, t, worlds, 2)[0]
	waits := []func() error{
		func() error { return part.Barrier(ctx) },
		func() error { _, err := worlds[0].Self().Accept(ctx, "nobody calls"); return err },
		func() error { _, err := worlds[0].Connect(ctx, "nobody answers"); return err },
		func() error { _, err := worlds[0].Self().Connect(ctx, "nobody answers"); return err },
	}
	ended := make(chan error)
	for _, wait := range waits {
		go func() { ended <- wait() }()
	}
	awaitName(t, worlds[0], "nobody calls")
	require.NoError(t, worlds[0].Close())
	for range waits {
		assert.ErrorIs(t, <-ended, fabric.ErrClosed)
	}
	require.NoError(t, part.Close())
	require.NoError(t, worlds[1].Close())
	eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= before+1 }) // this check is one
}
