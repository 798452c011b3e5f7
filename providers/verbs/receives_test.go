//go:build rdma

package verbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// connect returns both ends of a new connection over the first rail.
func (s *station) connect(to *station) (dialled *conn, accepted provider.Conn) {
	to.accepted = nil
	c, err := s.Dial(s.Rails()[0], to.Rails()[0], s)
	require.NoError(s.t, err)
	s.t.Cleanup(c.Close)
	s.await("a connection", func() bool { to.Poll(true); return to.accepted != nil })
	return c.(*conn), to.accepted
}

func TestMessagesCutShortLoseNoReceiveBuffer(t *testing.T) {
	sender, receiver := openStation(t), openStation(t)
	head, body := new(provider.Head), make([]byte, maxBody)
	for range 40 {
		dialled, accepted := sender.connect(receiver)
		accepted.Close() // takes effect in another goroutine, among the sends
		for dialled.Send(head, body) {
			dialled.Flush()
		}
		sender.await("Down", func() bool { receiver.Poll(true); return dialled.err != nil })
	}
	receiver.await("the queue pairs to be destroyed", func() bool {
		return len(receiver.Port.(*port).devices[0].conns) == 0
	})

	// From here on the receiver posts no buffer again, so each send uses one up.
	dialled, _ := sender.connect(receiver)
	receiver.Poll(true)
	for range receiveBuffers {
		require.True(t, dialled.Send(head, nil))
		dialled.Flush()
		sender.await("a send to find a buffer", func() bool { return dialled.posted.Len() == 0 })
		require.NoError(t, dialled.err)
	}
}
