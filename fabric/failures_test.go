package fabric_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

func TestEachFailureCountsOnceUnderItsCause(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "tcp"})
	ctx := t.Context()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	var want fabric.Failures
	failed := func(err, cause error, count *uint64) {
		t.Helper()
		require.ErrorIs(t, err, cause)
		*count++
		assert.Equal(t, want, a.Stats().Failures)
		assert.Equal(t, want, a.peer.Stats().Failures)
	}

	require.NoError(t, b.peer.Send(ctx, 1, []byte("too long")))
	_, err := a.Recv(ctx, fabric.Match{Tag: 1}, make([]byte, 1))
	failed(err, fabric.ErrTruncated, &want.Truncated)

	failed(a.peer.Send(cancelled, 1, nil), context.Canceled, &want.Cancelled)
	brief, stop := context.WithTimeout(ctx, time.Millisecond)
	defer stop()
	_, err = a.peer.Recv(brief, 1, nil)
	failed(err, context.DeadlineExceeded, &want.Cancelled)

	region, err := b.Register(make([]byte, 8), fabric.RemoteRead)
	require.NoError(t, err)
	failed(a.peer.Write(ctx, region.Key(), 0, []byte{1}), fabric.ErrAccess, &want.AccessRefused)
	assert.Zero(t, b.Stats().Served, "a refusal is not service")

	readOnly, err := unix.Mmap(-1, 0, 8, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(readOnly)) }()
	failed(a.peer.Read(ctx, region.Key(), 0, readOnly), fabric.ErrFault, &want.Fault)

	_, err = a.peer.PostRead(region.Key(), make([]fabric.Segment, fabric.MaxSegments+1)...).Wait(ctx)
	failed(err, fabric.ErrLimit, &want.Other)

	require.NoError(t, b.Close())
	<-a.peer.Done()
	failed(a.peer.Send(ctx, 1, nil), fabric.ErrPeerClosed, &want.PeerClosed)
	assert.Zero(t, a.Stats().PeersLost)

	require.ErrorIs(t, b.peer.Send(ctx, 1, nil), fabric.ErrClosed)
	assert.Equal(t, fabric.Failures{Closed: 1}, b.Stats().Failures)
}

func TestRoutineEndsAreNotFailures(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	require.NoError(t, b.peer.Send(t.Context(), 1, []byte("unwanted")))
	message, err := a.Claim(t.Context(), fabric.Match{Tag: 1})
	require.NoError(t, err)
	message.Discard()

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = a.Accept(cancelled)
	require.ErrorIs(t, err, context.Canceled)

	library := a.Space("library")
	watches := []fabric.Request{
		library.Background().PostRecv(fabric.Match{From: a.peer}, nil),
		library.Expendable().PostRecv(fabric.Match{From: a.peer}, nil),
	}
	require.NoError(t, b.Close())
	for _, watch := range watches {
		_, err = watch.Wait(t.Context())
		require.ErrorIs(t, err, fabric.ErrPeerClosed)
	}
	assert.Zero(t, a.Stats().Failures)
}

func TestALostPeerCountsOnceBesideItsOperations(t *testing.T) {
	network := fabrictest.NewFaulty(fabrictest.NewMemory(fabrictest.MemoryOptions{Rails: 1}))
	a, _ := openPair(t, fabric.Config{Provider: "memory", Providers: []provider.Provider{network}, PeerTimeout: 500 * time.Millisecond})
	network.Inject(fabrictest.Silence, a.peer.Paths()[0].Device)
	for _, request := range []fabric.Request{a.peer.PostRecv(1, nil), a.peer.PostSendSync(1, nil)} {
		_, err := request.Wait(t.Context())
		require.ErrorIs(t, err, fabric.ErrPeerLost)
	}
	require.Positive(t, network.Fired())
	stats := a.Stats()
	assert.Empty(t, stats.Peers)
	assert.EqualValues(t, 1, stats.PeersLost)
	assert.Equal(t, fabric.Failures{PeerLost: 2}, stats.Failures)
	assert.Equal(t, stats.Failures, a.peer.Stats().Failures)
}
