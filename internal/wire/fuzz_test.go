package wire

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// FuzzHeader checks that every head has one meaning, by the quick ways and the general one.
func FuzzHeader(f *testing.F) {
	f.Add([]byte{byte(Message), 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 27: 10})
	f.Add([]byte{byte(Lease), Writing, 7})
	f.Fuzz(func(t *testing.T, b []byte) {
		var head, again provider.Head
		var h Header
		copy(head[:], b)
		h.Decode(&head)
		h.Encode(&again)
		require.Equal(t, head, again)

		require.Equal(t, h.Kind == Message, IsMessage(&head))
		seq, ack, space, tag := DecodeMessage(&head)
		plain := Header{Kind: Message, Seq: seq, Ack: ack, A: space, B: tag}
		_, expected := IsMessageFor(&head, MessageStart(seq), space, tag)
		EncodeMessage(&again, seq, ack, space, tag)
		require.Equal(t, h == plain, expected)
		require.Equal(t, h == plain, head == again)

		var prefix [BundledSize]byte
		tag, size := Bundled((*[BundledSize]byte)(head[:]))
		PutBundled(&prefix, tag, size)
		require.Equal(t, head[:BundledSize], prefix[:])
	})
}

// FuzzBody checks that a body which is accepted is in range, and is what its encoder writes.
func FuzzBody(f *testing.F) {
	f.Add(Offer{Size: 1, Transfer: 2, Keys: []ConnKey{{3, provider.Key{Addr: 4, ID: 5}}}}.Append(nil))
	f.Add(Extent{1, 2}.Append(nil))
	f.Add(AppendText(nil, "text"))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := NewReader(body)
		if o := r.Offer(nil); r.Done() {
			require.True(t, o.Size >= 0 && o.Transfer != 0 && len(o.Keys) <= MaxKeys)
			require.Equal(t, body, o.Append(nil))
		}
		r = NewReader(body)
		if x := r.Extent(); r.Done() {
			require.True(t, x.Offset >= 0 && x.Length >= 0)
			require.Equal(t, body, x.Append(nil))
		}
		r = NewReader(body)
		if text := r.Text(32); r.Done() {
			require.LessOrEqual(t, len(text), 32)
			require.Equal(t, body, AppendText(nil, text))
		}
	})
}
