package fabricnet

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

func TestConn(t *testing.T) {
	betweenEndpoints(t, func(t *testing.T, r rig) {
		nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
			a, err = r.dial()
			if err == nil {
				b, err = r.listener.Accept()
			}
			return a, b, func() { a.Close(); b.Close() }, err
		})
		r.awaitNoMessages()
		assert.Zero(t, streamCount(r.client)+streamCount(r.server))
	})
}

func assertTimeout(t *testing.T, err error) {
	t.Helper()
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.True(t, os.IsTimeout(err))
}

func TestABlockedCallFollowsItsDeadline(t *testing.T) {
	r := newRig(t, onShm)
	a, _ := r.pair()
	for name, call := range map[string]func([]byte) (int, error){"read": a.Read, "write": a.Write} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, a.SetDeadline(never()))
			done := blocked(t, call, make([]byte, mib))
			require.NoError(t, a.SetDeadline(time.Time{}))
			stillBlocked(t, done)

			deadline := time.Now().Add(moment)
			require.NoError(t, a.SetDeadline(deadline))
			assertTimeout(t, (<-done).err)
			assert.False(t, time.Now().Before(deadline))
		})
	}
}

func TestAPassedDeadlineFailsCallsThatCouldSucceedUntilItIsMoved(t *testing.T) {
	a, b := newRig(t, onShm).pair()
	write(t, a, []byte("ab"))
	expect(t, b, []byte("a"))

	require.NoError(t, b.SetDeadline(time.Now().Add(-time.Second)))
	for _, call := range []func([]byte) (int, error){b.Read, b.Write} {
		n, err := call([]byte("x"))
		assert.Zero(t, n)
		assertTimeout(t, err)
	}

	require.NoError(t, b.SetDeadline(never()))
	expect(t, b, []byte("b"))
	write(t, b, []byte("c"))
	expect(t, a, []byte("c"))
}

func TestCloseEndsBlockedAndLaterCalls(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		data := noise(mib)
		reads := []<-chan outcome{blocked(t, a.Read, make([]byte, 1)), blocked(t, a.Read, make([]byte, mib))}
		writing := blocked(t, a.Write, data)
		require.NoError(t, a.Close())

		for _, read := range reads {
			assert.ErrorIs(t, (<-read).err, net.ErrClosed)
		}
		written := <-writing
		assert.ErrorIs(t, written.err, net.ErrClosed)
		for _, err := range []error{
			(<-start(a.Read, data)).err, (<-start(a.Write, data)).err, (<-start(a.Write, nil)).err,
			a.Close(), a.CloseRead(), a.CloseWrite(), a.SetDeadline(never()), a.SetReadDeadline(never()),
		} {
			assert.ErrorIs(t, err, net.ErrClosed)
		}

		expect(t, b, data[:written.n])
		expectEOF(t, b)
		assert.ErrorIs(t, writeUntilFailure(b), syscall.EPIPE)
	})
}

func TestCloseWriteLeavesTheOtherDirectionOpen(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		write(t, a, []byte("question"))
		require.NoError(t, a.CloseWrite())
		require.NoError(t, a.CloseWrite())
		assert.ErrorIs(t, writeUntilFailure(a), syscall.EPIPE)

		expect(t, b, []byte("question"))
		expectEOF(t, b)
		expectEOF(t, b)
		answer := noise(mib)
		writing := start(b.Write, answer)
		expect(t, a, answer)
		assert.NoError(t, (<-writing).err)
	})
}

func TestCloseReadStopsTheWriterAndLeavesTheOtherDirectionOpen(t *testing.T) {
	onEachMedium(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		writing := blocked(t, a.Write, make([]byte, mib))
		require.NoError(t, b.CloseRead())
		assert.ErrorIs(t, (<-writing).err, syscall.EPIPE)
		expectEOF(t, b)

		write(t, b, []byte("still here"))
		expect(t, a, []byte("still here"))

		reading := blocked(t, a.Read, make([]byte, 1))
		require.NoError(t, a.CloseRead())
		assert.Equal(t, outcome{0, io.EOF}, <-reading)
		r.awaitNoMessages()
	})
}

func TestEmptyReadsAndWritesDoNothing(t *testing.T) {
	a, b := newRig(t, onShm).pair()
	write(t, a, nil)
	assert.Equal(t, outcome{}, <-start(b.Read, nil))
	blocked(t, b.Read, make([]byte, 1))
}

func TestConcurrentWritesDoNotInterleave(t *testing.T) {
	const writers, size = 8, 300 * kib
	a, b := newRig(t, onShm).pair()
	for i := range writers {
		start(a.Write, noise(size + i)[:size])
	}
	unseen := map[string]bool{}
	for i := range writers {
		unseen[string(noise(size + i)[:size])] = true
	}
	got := make([]byte, size)
	for range writers {
		_, err := io.ReadFull(b, got)
		require.NoError(t, err)
		delete(unseen, string(got))
	}
	assert.Zero(t, len(unseen))
}
