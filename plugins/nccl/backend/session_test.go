package backend

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func loopbackSession(t *testing.T) ref {
	t.Setenv("FI_TCP_IFACE", "lo")
	t.Setenv("WEFT_PROVIDER", "tcp")
	return anotherSession(t)
}

func anotherSession(t *testing.T) ref {
	s, _, err := openSession("", func(bool, string) {})
	require.NoError(t, err)
	t.Cleanup(func() { _ = sessions.close(s) }) // the test may have
	return s
}

func spin(t *testing.T, call func() (ref, error)) ref {
	for {
		r, err := call()
		require.NoError(t, err)
		if r != 0 {
			return r
		}
		runtime.Gosched()
	}
}

func join(t *testing.T, from, to ref) (sender, receiver ref) {
	var h handle
	l, err := listen(to, &h)
	require.NoError(t, err)
	sender = spin(t, func() (ref, error) { return connect(from, h) })
	receiver = spin(t, func() (ref, error) { return accept(l) })
	require.NoError(t, listeners.close(l))
	return sender, receiver
}

func mustPost(t *testing.T, c ref, buf []byte) ref {
	return spin(t, func() (ref, error) { return post(c, buf, false, 1) })
}

func outcome(t *testing.T, request ref) (err error) {
	lab.Await(t, "the request ends", func() (done bool) {
		done, _, err = test(request)
		return done || err != nil
	})
	return err
}

func TestWhatWasSentBeforeACloseStillArrives(t *testing.T) {
	s := loopbackSession(t)
	sender, receiver := join(t, s, s)
	buf := make([]byte, 3)
	first, second := mustPost(t, receiver, buf), mustPost(t, receiver, nil)
	require.NoError(t, outcome(t, mustPost(t, sender, []byte("abc"))))
	require.NoError(t, comms.close(sender))

	assert.ErrorIs(t, outcome(t, second), fabric.ErrPeerClosed)
	assert.ErrorIs(t, outcome(t, mustPost(t, receiver, nil)), fabric.ErrPeerClosed)
	assert.NoError(t, outcome(t, first))
	assert.Equal(t, "abc", string(buf))
}

func TestFinalizingEndsAConnectionThatOnlyTheListenerKnowsOf(t *testing.T) {
	staying, leaving := loopbackSession(t), anotherSession(t)
	var h handle
	l, err := listen(staying, &h)
	require.NoError(t, err)
	_, err = connect(leaving, h)
	require.NoError(t, err)
	receiver := spin(t, func() (ref, error) { return accept(l) })
	require.NoError(t, sessions.close(leaving))
	assert.ErrorIs(t, outcome(t, mustPost(t, receiver, nil)), fabric.ErrPeerClosed)
}

func TestAbortedCommunicatorsLeaveNothing(t *testing.T) {
	staying, buf := loopbackSession(t), make([]byte, 100)
	heapAfter := func(communicators int) int64 {
		for n := range communicators {
			s, _, err := openSession("", nil)
			require.NoError(t, err)
			sender, receiver := join(t, s, s)
			for range 8 {
				mustPost(t, []ref{sender, receiver}[n%2], buf)
			}
			var h handle
			_, err = listen(s, &h)
			require.NoError(t, err)
			_, err = connect(s, h)
			require.NoError(t, err)
			require.NoError(t, sessions.close(s))
		}
		s, err := sessions.get(staying)
		require.NoError(t, err)
		lab.Await(t, "no message waits", func() bool { return s.endpoint.Stats().Unmatched.Messages == 0 })
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapObjects)
	}
	const communicators = 1100 // which fill the endpoint's table of the names of spaces
	before := heapAfter(communicators)
	assert.Less(t, heapAfter(communicators)-before, int64(communicators/2))
	assert.Empty(t, comms.objects)
	assert.Empty(t, listeners.objects)
}
