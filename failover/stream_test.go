package failover

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

type takingConn struct{ provider.Conn }

func (takingConn) Send(*provider.Head, []byte) bool { return true }

func TestALossCountsTheMessagesOfABundleThatALosslessPathTookOver(t *testing.T) {
	for acked, lost := range []int{7, 6, 0} {
		host, paths := new(Host), new(Paths)
		s := &Stream{paths: paths, task: &schedule.Task{Loop: new(schedule.Loop)}, pool: &host.Buffers}
		s.Send(wire.Header{Kind: wire.Message}, nil)
		s.Send(wire.Header{Kind: wire.KeptBundle}, make([]byte, 6*wire.BundledSize))

		paths.Primary = &Conn{Driver: takingConn{}, Lossless: true, Counts: new(Counts), host: host, stream: s}
		s.SendKept()
		require.Zero(t, s.Kept())
		require.NoError(t, s.OnAck(uint32(acked)))
		assert.Equal(t, lost, s.End(s.Next()), "with %d frames acknowledged", acked)
	}
}
