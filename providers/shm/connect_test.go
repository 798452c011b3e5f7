package shm

import (
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

func (r *recorder) dial(t *testing.T, addr string) {
	t.Helper()
	c, err := r.port.Dial(provider.Rail{}, provider.Rail{Addr: addr}, r)
	require.NoError(t, err)
	r.conn, _ = c.(*conn)
}

// requireEstablished waits for a's dial, and passes a frame each way by the bells.
func requireEstablished(t *testing.T, a, b *recorder) {
	t.Helper()
	pollUntil(t, func() bool { return a.up || a.down != nil }, a, b)
	require.NoError(t, a.down)
	pollUntil(t, func() bool { return len(a.port.active)+len(b.port.active) == 0 }, a, b)
	for _, side := range []*recorder{a, b} {
		require.True(t, side.conn.Send(new(provider.Head), nil))
		side.conn.Flush()
	}
	a.port.Poll(false)
	b.port.Poll(false)
	require.Equal(t, []int{1, 1}, []int{a.frames, b.frames})
}

// keepsWaiting polls until a step that was put off has failed three more times.
func (r *recorder) keepsWaiting(t *testing.T) {
	t.Helper()
	require.NotNil(t, r.conn.retry, "nothing was put off")
	r.conn.giveUpAt = time.Now().Add(time.Hour)
	pollUntil(t, func() bool { return r.port.retryDelay >= 8*shortestRetry }, r)
	require.NoError(t, r.down)
}

// fullListener has a backlog that one connection fills.
func fullListener(t *testing.T, p *socketNames) (listener int, addr string) {
	addr = string(append([]byte{^p.id[0]}, p.id[1:]...))
	listener, err := newSocket()
	require.NoError(t, err)
	require.NoError(t, unix.Bind(listener, &unix.SockaddrUnix{Name: p.path(addr)}))
	require.NoError(t, unix.Listen(listener, 0))
	first, err := p.connect(addr)
	require.NoError(t, err)
	sock.Close(first)
	return listener, addr
}

func TestADialWaitsOutAFullBacklog(t *testing.T) {
	a, b := openRecorder(t), openRecorder(t)
	listener, addr := fullListener(t, b.port.names)
	a.dial(t, addr)
	a.keepsWaiting(t)

	first, _, err := unix.Accept(listener)
	require.NoError(t, err)
	sock.Close(first)
	require.NoError(t, b.port.poller.Listen(listener, b.port.accept))
	requireEstablished(t, a, b)
}

func TestAWaitingDialLearnsOfAnExit(t *testing.T) {
	a := openRecorder(t)
	listener, addr := fullListener(t, a.port.names)
	a.dial(t, addr)
	a.keepsWaiting(t)
	sock.Close(listener)
	pollUntil(t, func() bool { return a.down != nil }, a)
	assert.ErrorIs(t, a.down, provider.ErrGone)
}

func TestAWaitingDialCanBeClosed(t *testing.T) {
	a := openRecorder(t)
	listener, addr := fullListener(t, a.port.names)
	a.dial(t, addr)
	a.conn.Close()
	sock.Close(listener)
	pollUntil(t, func() bool { return len(a.port.retries) == 0 }, a)
	assert.NoError(t, a.down)
	assert.Equal(t, []*conn{nil}, a.port.conns)
}

// A mapping fails with EAGAIN in a program that locks its memory and has reached the limit.
func TestOnlyAFullBacklogIsWaitedOut(t *testing.T) {
	a, _ := connectRecorders(t)
	assert.ErrorIs(t, a.conn.runWithRetry(func() error { return sock.Explain("mmap", unix.EAGAIN) }), unix.EAGAIN)
	assert.Empty(t, a.port.retries)
}

// fillDescriptorsInFlight puts more in flight than this thread may have, until release is called.
func fillDescriptorsInFlight(t *testing.T) (release func()) {
	// Root has no such limit. The thread gives up its capabilities, and ends with the test.
	runtime.LockOSThread()
	require.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: limit.Max}))
	t.Cleanup(func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) })

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|sock.Flags, 0)
	require.NoError(t, err)
	defer sock.Close(pair[0])
	pollUntil(t, func() bool { // the count is the user's, so another program may have it over the limit for now
		err = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(slices.Repeat([]int{pair[0]}, 250)...), nil, 0)
		return !errors.Is(err, unix.ETOOMANYREFS)
	})
	require.NoError(t, err)
	return func() { sock.Close(pair[1]) }
}

func TestAHelloWaitsOutTooManyDescriptorsInFlight(t *testing.T) {
	t.Run("the dialler's", func(t *testing.T) {
		a, b := openRecorder(t), openRecorder(t)
		release := fillDescriptorsInFlight(t)
		a.dial(t, b.port.names.id)
		a.keepsWaiting(t)
		release()
		requireEstablished(t, a, b)
	})
	t.Run("the answer", func(t *testing.T) {
		a, b := openRecorder(t), openRecorder(t)
		a.dial(t, b.port.names.id)
		release := fillDescriptorsInFlight(t)
		pollUntil(t, func() bool { return b.conn != nil }, b)
		b.keepsWaiting(t)
		release()
		requireEstablished(t, a, b)
	})
	t.Run("but not for ever", func(t *testing.T) {
		a, b := openRecorder(t), openRecorder(t)
		defer fillDescriptorsInFlight(t)()
		a.dial(t, b.port.names.id)
		require.WithinDuration(t, time.Now(), a.conn.giveUpAt, time.Minute)
		a.conn.giveUpAt = a.conn.giveUpAt.Add(-descriptorTimeout)
		pollUntil(t, func() bool { return a.down != nil }, a)
		assert.ErrorContains(t, a.down, "ulimit -n")
	})
	t.Run("an unexpected hello is refused meanwhile", func(t *testing.T) {
		a, b := openRecorder(t), openRecorder(t)
		a.dial(t, b.port.names.id)
		require.NoError(t, a.conn.connect(b.port.names.id))
		defer fillDescriptorsInFlight(t)()
		pollUntil(t, func() bool { return b.down != nil }, b)
		assert.ErrorIs(t, b.down, provider.ErrCorrupt)
	})
}

// All but the last connection are only entries in the table, as real ones need 8,192 descriptors.
func TestTheLimitOnConnections(t *testing.T) {
	a, full := openRecorder(t), openRecorder(t)
	for range maxConns - 1 {
		require.NotNil(t, full.port.newConn())
	}
	a.dial(t, full.port.names.id)
	requireEstablished(t, a, full)

	_, err := full.port.Dial(provider.Rail{}, a.port.Rails()[0], full)
	assert.ErrorContains(t, err, "this endpoint has its limit of 4096 shm connections")

	late := openRecorder(t)
	late.dial(t, full.port.names.id)
	pollUntil(t, func() bool { return late.down != nil }, full, late)
	assert.EqualError(t, late.down, "it has its limit of 4096 shm connections")

	// The refusal may also come between connecting and hello.
	slow := openRecorder(t)
	c := slow.port.newConn()
	c.sink, c.dialled = slow, true
	fd, err := slow.port.names.connect(full.port.names.id)
	require.NoError(t, err)
	require.NoError(t, c.adopt(fd))
	pollUntil(t, func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		return ready > 0
	}, full)
	require.NoError(t, c.connect(full.port.names.id))
	pollUntil(t, func() bool { return slow.down != nil }, slow)
	assert.ErrorIs(t, slow.down, errPeerFull)

	full.conn.Close()
	next := openRecorder(t)
	full.frames = 0
	next.dial(t, full.port.names.id)
	requireEstablished(t, next, full)
}
