package doctor

import (
	"errors"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// droppedLines receives the log's lines about dropped connections.
type droppedLines chan string

func (d droppedLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "dropped") {
		d <- string(line)
	}
	return len(line), nil
}

func TestAPacketProbeDrawsNoWarning(t *testing.T) {
	open := func(log *slog.Logger) *fabric.Endpoint {
		endpoint, err := fabric.Open(fabric.Config{Provider: "tcp", Rails: []string{"127.0.0.1"}, Logger: log})
		require.NoError(t, err)
		t.Cleanup(func() { _ = endpoint.Close() })
		return endpoint
	}
	dropped := make(droppedLines, 16)
	listening := open(slog.New(slog.NewTextHandler(dropped, &slog.HandlerOptions{Level: slog.LevelDebug})))
	peer, err := open(nil).Connect(t.Context(), listening.Addr())
	require.NoError(t, err)
	path := peer.Paths()[0]
	prober := packetProber{device: "lo", local: path.LocalAddr.Addr(), remote: path.RemoteAddr}
	for _, size := range []int{129, 1500, math.MaxUint16} {
		result, err := prober.probe(t.Context(), size)
		if errors.Is(err, errors.ErrUnsupported) {
			t.Skip("this kernel does not fill in TCP_INFO")
		}
		require.NoError(t, err)
		assert.True(t, result.arrived)
		select {
		case line := <-dropped:
			assert.Contains(t, line, "level=DEBUG")
		case <-time.After(10 * time.Second):
			t.Fatal("the listener kept the connection")
		}
	}
}
