package test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Segments are in no file system that can fill up, but a limit on files binds them.
func TestWhereASegmentCannotFitTCPTakesOverOrTheErrorGivesItsSize(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	cramped := func(host lab.Host) *lab.Process {
		p := host.With("FI_LOG_LEVEL=").Spawn() // the log is a file too
		limitFileSize.Run(p, 64*kib)
		p.Open()
		return p
	}

	a, b := cramped(lab.Loopback(t)), cramped(lab.Loopback(t))
	require.NoError(t, a.Connect(b))
	converse(a, b)
	assert.Equal(t, []string{"tcp"}, carriers(a, b))

	forced, start := cramped(shm.host(t).With(peerTimeout(timeout))), time.Now()
	err := forced.Connect(b)
	assert.Less(t, time.Since(start), timeout+grace)
	require.Error(t, err)
	assert.Regexp(t, `\d{6} bytes of shared memory.*file too large`, err.Error())
}

var limitFileSize = lab.NewTask("limit the size of files", func(_ context.Context, _ *lab.Rank, size uint64) error {
	return unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: size})
})
