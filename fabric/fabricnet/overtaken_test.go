package fabricnet

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// oblige answers a stream's first byte, n, with 2ⁿ bytes.
var oblige = lab.NewTask("oblige", func(_ context.Context, r *lab.Rank, _ lab.None) error {
	l, err := Listen(r.Endpoint(), service)
	if err != nil {
		return err
	}
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go func() {
				var n [1]byte
				_, _ = c.Read(n[:])
				_, _ = c.Write(make([]byte, 1<<n[0]))
			}()
		}
	}()
	return nil
})

// The fabric finishes a cancelled receive that a later message has overtaken. One
// on another stream must not count, or a stalled transfer would outlast any deadline.
// The tight budget keeps the transfer from starting before the Read.
func TestAPeerThatStopsInMidTransferHoldsUpNoDeadlineAndNoClose(t *testing.T) {
	e := open(t, tight("tcp"))
	process, dial := serving(t, e, "tcp", func(p *lab.Process) { oblige.Run(p, lab.None{}) })
	large, small, buf := dial().(*Conn), dial().(*Conn), make([]byte, mib)
	awaitMessage := func(c *Conn) { lab.Await(t, "a message", func() bool { return messageWaits(c) }) }
	large.reader.lock(t.Context())
	write(t, large, []byte{18})
	awaitMessage(large)
	write(t, small, []byte{0})
	awaitMessage(small)
	process.Stop()

	large.reader.unlock()
	reading := start(large.Read, buf)
	lab.Await(t, "the fetch", func() bool {
		var dump strings.Builder
		require.NoError(t, e.Dump(&dump))
		return strings.Contains(dump.String(), "the last ")
	})
	expect(t, small, []byte{0})

	require.NoError(t, large.SetReadDeadline(time.Now()))
	lab.Await(t, "the Read's end", func() bool { return len(reading) > 0 })
	assertTimeout(t, (<-reading).err)
	closing := start(func([]byte) (int, error) { return 0, large.Close() }, nil)
	lab.Await(t, "Close", func() bool { return len(closing) > 0 })
}
