package sock

import (
	"os"
	"os/signal"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A program that listens for SIGPIPE, or that Go is only a library of, would see it.
func TestSendingToAClosedSocketRaisesNoSignal(t *testing.T) {
	signals := make(chan os.Signal, 3)
	signal.Notify(signals, unix.SIGPIPE, unix.SIGWINCH)
	defer signal.Stop(signals)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|Flags, 0)
	require.NoError(t, err)
	defer Close(pair[0])
	Close(pair[1])

	_, errno := Send(pair[0], []byte{0})
	assert.Equal(t, unix.EPIPE, errno)
	_, errno = SendParts(pair[0], []byte{0}, nil, 0)
	assert.Equal(t, unix.EPIPE, errno)
	require.NoError(t, unix.Kill(os.Getpid(), unix.SIGWINCH))
	assert.Equal(t, unix.SIGWINCH, <-signals)
}
