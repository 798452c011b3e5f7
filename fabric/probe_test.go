package fabric_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestProbeSeesOnlyAMessageThatWaitsAndLeavesIt(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	taker := b.peer.PostRecv(1, nil)
	seen := make(chan fabric.Status)
	for range 2 {
		go func() {
			status, err := b.Probe(t.Context(), fabric.Match{Ignore: fabric.AnyTag})
			assert.NoError(t, err)
			seen <- status
		}()
	}
	eventually(t, func() bool { return strings.Contains(b.dump(t), "2 × probe, any peer, any tag") })
	require.NoError(t, a.peer.Send(t.Context(), 1, nil))
	require.NoError(t, a.peer.Send(t.Context(), 2, []byte("abc")))
	want := fabric.Status{From: b.peer, Tag: 2, Len: 3, Size: 3}
	assert.Equal(t, want, <-seen)
	assert.Equal(t, want, <-seen)
	assert.True(t, taker.Done())

	status, err := b.peer.Recv(t.Context(), 2, make([]byte, 3))
	require.NoError(t, err)
	assert.Equal(t, want, status)
}

func TestProbeEndsAsAReceiveDoes(t *testing.T) {
	a, b := openPair(t, fabric.Config{Provider: "shm"})
	soon, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := b.Probe(soon, fabric.Match{})
	require.ErrorIs(t, err, context.DeadlineExceeded)

	probe := func(m fabric.Match) <-chan error {
		outcome := make(chan error, 1)
		go func() {
			_, err := b.Probe(t.Context(), m)
			outcome <- err
		}()
		return outcome
	}
	named, wildcard := probe(fabric.Match{From: b.peer}), probe(fabric.Match{})
	require.NoError(t, a.Close())
	require.ErrorIs(t, <-named, fabric.ErrPeerClosed)
	require.NoError(t, b.Close())
	require.ErrorIs(t, <-wildcard, fabric.ErrClosed)
}

func TestEagerLimitIsWhereASendBeginsToWait(t *testing.T) {
	a, _ := openPair(t, fabric.Config{Provider: "shm"})
	limit := a.peer.EagerLimit()
	require.NoError(t, a.peer.Send(t.Context(), 1, make([]byte, limit)))
	longer := a.peer.PostSend(1, make([]byte, limit+1))
	require.NoError(t, a.peer.Flush(t.Context()))
	assert.False(t, longer.Done())
}
