//go:build rdma

package verbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/testutil/rdmatest"
)

func TestMessagesCutShortLoseNoReceiveBuffer(t *testing.T) {
	sender, receiver := rdmatest.Open(t, Provider{}, nil), rdmatest.Open(t, Provider{}, nil)
	head, body := new(provider.Head), make([]byte, maxBody)
	for range 40 {
		dialled, accepted := sender.Connect(receiver)
		accepted.Close() // takes effect in another goroutine, among the sends
		for dialled.Send(head, body) {
			dialled.Flush()
		}
		sender.Await("Down", func() bool { return dialled.Err != nil }, receiver)
	}
	receiver.Await("the queue pairs to be destroyed", func() bool {
		return len(receiver.Port.(*port).devices[0].conns) == 0
	})

	// From here on the receiver posts no buffer again, so each send uses one up.
	dialled, accepted := sender.Connect(receiver)
	sender.Await("the greetings", func() bool { return accepted.Conn.(*conn).posted.Len() == 0 && !sender.Poll(true) }, receiver)
	receiver.Poll(true)
	dialled.Conn.(*conn).credit = receiveBuffers
	for range receiveBuffers {
		require.True(t, dialled.Send(head, body[:wantInline]))
		dialled.Flush()
		sender.Await("a send to find a buffer", func() bool { return dialled.Conn.(*conn).posted.Len() == 0 })
		require.NoError(t, dialled.Err)
	}
}
