package fabrictest

import (
	"bytes"
	"encoding/gob"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// repack returns the size of the description, not counting gob's definition of its type.
func repack(t *testing.T, original []byte) (packedSize int) {
	var packed bytes.Buffer
	encoder, decoder := gob.NewEncoder(&packed), gob.NewDecoder(&packed)
	var c content
	require.NoError(t, encoder.Encode(c))
	require.NoError(t, decoder.Decode(&c))

	require.NoError(t, encoder.Encode(contentOf(original)))
	packedSize = packed.Len()
	require.NoError(t, decoder.Decode(&c))
	got, err := c.bytes()
	require.NoError(t, err)
	require.True(t, bytes.Equal(original, got), "%d bytes came back changed", len(original))
	return packedSize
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
	f.Add(payload(1, 100), uint32(5), uint32(3), uint32(100))
	f.Add([]byte{}, uint32(math.MaxUint32), uint32(0), uint32(0))
	f.Add(bytes.Repeat([]byte{0xff}, 30), uint32(0), uint32(noiseSize), uint32(1))
	f.Fuzz(func(t *testing.T, data []byte, zeros, noiseAt, noiseSize uint32) {
		repack(t, data)
		if buf, err := (content{{data, zeros, noiseAt, noiseSize}}).bytes(); err == nil {
			repack(t, buf)
		}
	})
}
