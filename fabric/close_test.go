package fabric_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestCloseEndsAConnectToAPortThatSaysNothing(t *testing.T) {
	a, _ := openPair(t, fabric.Config{Provider: "tcp", Key: "a key that nobody is asked for"})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	addr, err := fabric.ParseAddr(silent.Addr().String())
	require.NoError(t, err)

	outcome := make(chan error, 1)
	go func() {
		_, err := a.Connect(t.Context(), addr)
		outcome <- err
	}()
	conn, err := silent.Accept()
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, a.Close())
	assert.ErrorIs(t, <-outcome, fabric.ErrClosed)
}

// A watched context tells when a call has given up spinning to sleep on it.
type watched struct {
	context.Context
	asleep func()
}

func (w watched) Done() <-chan struct{} {
	w.asleep()
	return w.Context.Done()
}

func TestCloseEndsAWaitOnAQueueThatExpectsNothing(t *testing.T) {
	a, _ := openPair(t, fabric.Config{Provider: "shm"})
	var q fabric.Queue
	into := make([]fabric.Completion, 1)
	a.peer.PostSend(0, nil).Notify(&q, 1)
	_, err := q.Wait(t.Context(), into)
	require.NoError(t, err)

	_, err = q.Wait(watched{t.Context(), func() { assert.NoError(t, a.Close()) }}, into)
	assert.ErrorIs(t, err, fabric.ErrClosed)
}
