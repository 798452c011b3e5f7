package fabricnet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Version 2 of streams, as a program that was built apart would speak it. It never changes.
func TestSampleConversation(t *testing.T) {
	ctx, r := t.Context(), newRig(t, onShm)
	peer, err := r.client.Connect(ctx, r.server.Addr())
	require.NoError(t, err)
	say := func(space string, tag fabric.Tag, body string) {
		require.NoError(t, r.client.Space("weft/net/"+space).Send(ctx, peer, tag, []byte(body)))
	}
	handleControl := func(tag fabric.Tag, body string) {
		buf := make([]byte, 16)
		status, err := r.client.Space("weft/net/streams").Recv(ctx, fabric.Match{Ignore: fabric.AnyTag}, buf)
		require.NoError(t, err)
		require.Equal(t, tag, status.Tag)
		require.Equal(t, body, string(buf[:status.Len]))
	}
	say("hellos", 0, "")
	say("opens", 5, "\x02other")
	handleControl(0x4_1000_0001, "") // refused: nobody listens
	say("opens", 5, "\x03test")
	handleControl(0x4_1000_0102, "") // refused: this is version 2
	say("opens", 7, "\x02test")
	handleControl(0x6_0000_0000, "") // accepted
	c, err := r.listener.Accept()
	require.NoError(t, err)

	say("streams", 0x7_2000_0000, "ping") // piece 0
	lab.Await(t, "the bytes", func() bool { return unread(c.(*Conn)) == 4 })
	expect(t, c, []byte("ping"))
	write(t, c, []byte("pong"))
	handleControl(0x6_2000_0000, "pong")
	reading := start(c.Read, make([]byte, 1))
	handleControl(0x6_803a_0004, "") // credit, since the reader waits
	require.NoError(t, c.Close())
	require.Error(t, (<-reading).err)
	handleControl(0x6_3000_0001, "") // the end
	handleControl(0x6_9000_0000, "") // stop

	assert.Equal(t, kind(4), kindReset)
	assert.Equal(t, []int{384 * kib, 16 * mib, 4 * mib}, []int{firstCredit, maxCredit, maxMessage})
}
