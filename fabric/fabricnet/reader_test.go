package fabricnet

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Each message is in the ring, or already waits, when its Read starts. The rounds keep the
// endpoints awake, as the short cut needs.
func TestAReadFromTheRingKeepsTheStreamsOrder(t *testing.T) {
	r := newRig(t, onShm)
	for range 50 {
		a, b := r.pair()
		for i := range 20 {
			data := noise(8 + i)
			write(t, a, data)
			if i%4 == 3 {
				frame{kindData, i, len(data)}.sendFrom(a)
			}
			expect(t, b, data)
		}
		require.NoError(t, a.CloseWrite())
		expectEOF(t, b)
	}
}

func TestAReadFromTheRingDoesNotPassAWaitingEnd(t *testing.T) {
	r := newRig(t, onShm)
	for range 50 {
		a, b := r.pair()
		b.reader.lock(t.Context()) // so that the end is not drained
		frame{kindEnd, 0, 0}.sendFrom(a)
		lab.Await(t, "the end", func() bool { return messageWaits(b) })
		b.Peer().PostSend(0, nil).Done() // a poll, which leaves the ring to callers for a while
		frame{kindData, 0, 1}.sendFrom(a)
		n := b.reader.receive(t.Context(), make([]byte, 1))
		end := b.reader.end
		b.reader.unlock()
		require.Zero(t, n)
		require.Equal(t, io.EOF, end)
	}
}
