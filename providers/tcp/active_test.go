package tcp

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

// A busyConn is a connection that has left the epoll set. It runs over a Unix socket, on which
// bytes arrive before the write returns.
type busyConn struct {
	*conn
	t        *testing.T
	far      int
	received *writableEcho
}

type writableEcho struct {
	echo
	writable bool
}

func (e *writableEcho) Writable() { e.writable = true }

var smallFrame = appendFrame(nil, 1, new(provider.Head), []byte{7})

func newBusyConn(t *testing.T) busyConn {
	poller, err := sock.NewPoller(slog.New(slog.DiscardHandler), func() {})
	require.NoError(t, err)
	t.Cleanup(poller.Close)
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|sock.Flags, 0)
	require.NoError(t, err)
	t.Cleanup(func() { sock.Close(fds[1]) })
	sink := &writableEcho{echo: echo{lent: make([]byte, maxLent)}}
	c := busyConn{&conn{port: &port{poller: poller, input: make([]byte, 2*maxBody)}, fd: fds[0], sink: sink}, t, fds[1], sink}
	require.NoError(t, c.port.add(c.conn, unix.EPOLLIN))
	t.Cleanup(c.Close)
	c.leaveEpoll()
	return c
}

func (c busyConn) leaveEpoll() {
	c.t.Helper()
	c.arrive(smallFrame)
	c.expect(smallFrame, true)
	for range readsToLeaveEpoll {
		c.arrive(smallFrame)
		c.expect(smallFrame, false)
	}
	c.arrive(smallFrame)
	require.False(c.t, c.wakesSleeper(), "it is still in the epoll set")
	c.expect(smallFrame, false)
}

func (c busyConn) arrive(bytes []byte) {
	c.t.Helper()
	n, err := unix.Write(c.far, bytes)
	require.NoError(c.t, err)
	require.Len(c.t, bytes, n)
}

// expect polls once, which must deliver the frame.
func (c busyConn) expect(frame []byte, thorough bool) {
	c.t.Helper()
	require.True(c.t, c.port.Poll(thorough))
	require.Equal(c.t, frame, c.received.stream)
	c.received.stream = nil
}

func (c busyConn) wakesSleeper() bool {
	fds := []unix.PollFd{{Fd: int32(c.port.poller.FD()), Events: unix.POLLIN}}
	for {
		if n, err := unix.Poll(fds, 0); err == nil {
			return n > 0
		}
	}
}

func TestEveryPollReadsASocketThatHasLeftEpoll(t *testing.T) {
	c := newBusyConn(t)
	c.arrive(smallFrame)
	c.expect(smallFrame, true)

	c.port.waiting++ // as for another connection
	c.arrive(smallFrame)
	c.expect(smallFrame, false)
}

func TestASocketRejoinsEpollBeforeASleep(t *testing.T) {
	c := newBusyConn(t)
	for _, arrivesFirst := range []bool{false, true} {
		if arrivesFirst {
			c.arrive(smallFrame)
		}
		_, idle := c.port.Arm()
		require.True(t, idle)
		if !arrivesFirst {
			c.arrive(smallFrame)
		}
		require.True(t, c.wakesSleeper())
		c.expect(smallFrame, true)
		c.leaveEpoll()
	}
}

func TestAnIdleSocketRejoinsEpoll(t *testing.T) {
	c := newBusyConn(t)
	for range idlePolls + 1 {
		c.port.Poll(true)
	}
	require.Empty(t, c.port.active)
	c.arrive(smallFrame)
	c.expect(smallFrame, true)
}

func TestASocketRejoinsEpollForALentBody(t *testing.T) {
	c := newBusyConn(t)
	frame := appendFrame(nil, lentBit|minJob, new(provider.Head), make([]byte, minJob))
	c.arrive(frame[:100])
	c.port.Poll(false)
	c.arrive(frame[100:])
	require.True(t, c.wakesSleeper())
	c.expect(frame, false)
}

func TestAFullSocketRejoinsEpoll(t *testing.T) {
	c := newBusyConn(t)
	buf := make([]byte, maxBody)
	for c.Send(new(provider.Head), buf) {
		c.Flush()
	}
	for n := 1; n > 0; {
		n, _ = unix.Read(c.far, buf)
	}
	c.port.Poll(false)
	assert.True(t, c.received.writable)
}

func TestAHangUpIsSeenOutsideEpoll(t *testing.T) {
	for _, thorough := range []bool{false, true} {
		c := newBusyConn(t)
		c.arrive(smallFrame)
		require.NoError(t, unix.Shutdown(c.far, unix.SHUT_RDWR))
		c.expect(smallFrame, thorough)
		c.port.Poll(thorough)
		require.ErrorIs(t, c.received.down, provider.ErrGone)

		_, idle := c.port.Arm()
		assert.True(t, idle)
		assert.False(t, c.wakesSleeper(), "a connection that is down has rejoined")
	}
}

func TestASocketThatCannotRejoinEpollGoesDown(t *testing.T) {
	c := newBusyConn(t)
	require.NoError(t, c.port.poller.Unmute(c.fd, 0)) // so that adding it fails
	_, idle := c.port.Arm()
	require.False(t, idle)
	c.port.Poll(true)
	assert.ErrorIs(t, c.received.down, unix.ENOMEM)
	_, idle = c.port.Arm()
	assert.True(t, idle)
}
