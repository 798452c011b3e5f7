package fabric_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestOnlyASecretAddrIsWrittenOut(t *testing.T) {
	addr := openOnLoopback(t, fabric.Config{}).Addr()
	_, err := json.Marshal(struct{ A fabric.Addr }{addr})
	assert.ErrorContains(t, err, "use a SecretAddr")

	for _, want := range []fabric.SecretAddr{{Addr: addr}, {}} {
		text, err := json.Marshal(want)
		require.NoError(t, err)
		got := fabric.SecretAddr{Addr: addr}
		require.NoError(t, json.Unmarshal(text, &got))
		assert.Equal(t, want, got)
	}
	assert.Error(t, json.Unmarshal([]byte(`"weft1:cut"`), new(fabric.SecretAddr)))

	var shown bytes.Buffer
	secret := fabric.SecretAddr{Addr: addr}
	fmt.Fprintf(&shown, "%v %+v %#v %s", secret, secret, secret, secret)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "a", secret, "b", addr)
	assert.NotContains(t, shown.String(), "weft1:")
}

func TestAMillionSegmentsAndTheirNotice(t *testing.T) {
	for _, provider := range []string{"shm", "tcp"} {
		user, owner := openOnLoopback(t, fabric.Config{Provider: provider}), openOnLoopback(t, fabric.Config{Provider: provider})
		memory, data, segments := make([]byte, 2*fabric.MaxSegments), make([]byte, 2*fabric.MaxSegments), make([]fabric.Segment, fabric.MaxSegments)
		for i := range segments {
			data[2*i], data[2*i+1] = byte(i), byte(i>>8)
			segments[i] = fabric.Segment{Offset: int64(2 * i), Buf: data[2*i:][:2]}
		}
		region, err := owner.Register(memory, fabric.RemoteWrite)
		require.NoError(t, err)
		peer, err := user.Connect(t.Context(), owner.Addr())
		require.NoError(t, err)

		cancelled := user.Space("s").PostWriteNotify(peer, region.Key(), fabric.Envelope{Data: 1}, segments...)
		cancelled.Cancel()
		_, err = cancelled.Wait(t.Context())
		require.Error(t, err)

		write := user.Space("s").PostWriteNotify(peer, region.Key(), fabric.Envelope{Data: 2}, segments...)
		notice, err := owner.Space("s").Recv(t.Context(), fabric.Match{}, nil)
		require.NoError(t, err)
		assert.True(t, notice.Data == 2 && bytes.Equal(data, memory), provider)
		status, err := write.Wait(t.Context())
		require.NoError(t, err)
		assert.Equal(t, len(data), status.Len)
		assert.Zero(t, owner.Stats().Unmatched.Messages)
	}
}

func TestSpinMovesALargeMessage(t *testing.T) {
	for _, medium := range []string{"shm", "tcp"} {
		a, b := openOnLoopback(t, fabric.Config{Provider: medium}), openOnLoopback(t, fabric.Config{Provider: medium})
		peer, err := a.Connect(t.Context(), b.Addr())
		require.NoError(t, err)
		var queue fabric.Queue
		sent, got, done := bytes.Repeat([]byte("spin"), 1<<20), make([]byte, 4<<20), make([]fabric.Completion, 1)
		assert.Zero(t, queue.Spin(done))
		b.PostRecv(fabric.Match{}, got).Notify(&queue, 7)
		send := peer.PostSend(0, sent)
		for n := 0; n == 0; {
			n = queue.Spin(done)
		}
		require.NoError(t, done[0].Err)
		assert.EqualValues(t, 7, done[0].ID)
		assert.True(t, bytes.Equal(sent, got))
		_, err = send.Wait(t.Context())
		require.NoError(t, err)
	}
}
