package fabrictest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func repack(t *testing.T, original content) (packedSize int) {
	packed, err := original.GobEncode()
	require.NoError(t, err)
	var got content
	require.NoError(t, got.GobDecode(packed))
	require.True(t, bytes.Equal(original, got), "%d bytes came back changed", len(original))
	return len(packed)
}

func TestPayloadsTravelAsDescriptions(t *testing.T) {
	for id := range 9 { // every alignment
		require.Less(t, repack(t, slices.Concat(payload(id, 1<<20), make([]byte, 5000), payload(id+1, 77))), 64)
	}
}

func TestContentKeepsEveryFlaw(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for id := range 500 {
		buf := slices.Concat(payload(id, random.IntN(200)), make([]byte, random.IntN(9000)), payload(id, 1+random.IntN(9000)))
		for range random.IntN(5) {
			buf[random.IntN(len(buf))] ^= 1 << random.IntN(8)
		}
		repack(t, buf)
	}
}

func FuzzContent(f *testing.F) {
	packed, _ := content(payload(1, 100)).GobEncode() // it never fails
	f.Add(packed)
	f.Add(packed[:len(packed)-1])
	f.Add(bytes.Repeat([]byte{0xff}, 30))
	f.Fuzz(func(t *testing.T, data []byte) {
		repack(t, data)
		var c content
		if c.GobDecode(data) == nil {
			repack(t, c)
		}
	})
}
