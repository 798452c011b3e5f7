package sock

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A paused listener is not watched, so only the timer keeps its callers from waiting
// until something else wakes the engine.
func TestAListenerThatRanOutOfDescriptorsWakesItsOwner(t *testing.T) {
	var log strings.Builder
	woken := make(chan struct{}, 1)
	p, err := NewPoller(slog.New(slog.NewTextHandler(&log, nil)), func() { woken <- struct{}{} })
	require.NoError(t, err)
	defer p.Close()

	name := &unix.SockaddrUnix{Name: "@weft-test-" + rand.Text()}
	listener, caller := newSocket(t), newSocket(t)
	defer Close(caller)
	require.NoError(t, unix.Bind(listener, name))
	require.NoError(t, unix.Listen(listener, 1))
	accepted := 0
	require.NoError(t, p.Listen(listener, func(fd int) {
		accepted++
		Close(fd)
	}))
	require.NoError(t, unix.Connect(caller, name))

	var limit unix.Rlimit
	p.After(0, func() {}) // Go's first timer takes descriptors
	<-woken
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	p.Poll()
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	require.Contains(t, log.String(), "ulimit -n")
	require.Zero(t, accepted)

	<-woken
	p.Poll()
	assert.Equal(t, 1, accepted)
}

func newSocket(t *testing.T) int {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|Flags, 0)
	require.NoError(t, err)
	return fd
}

func TestInheritWorksOnlyOnce(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	defer Close(fds[1])
	conn, err := Inherit(fds[0])
	require.NoError(t, err)
	defer conn.Close()

	// The number now goes to a socket of this process's own.
	require.NoError(t, unix.Dup3(fds[1], fds[0], unix.O_CLOEXEC))
	_, err = Inherit(fds[0])
	assert.ErrorIs(t, err, ErrNotInherited)
	assert.NoError(t, unix.Close(fds[0]), "it was left open")
}
