package fabricnet

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/container/block"
)

func TestABufferAgreesWithAPlainOneAndKeepsFewBlocks(t *testing.T) {
	var got buffer
	var want bytes.Buffer
	random, data := rand.New(rand.NewPCG(3, 4)), noise(4*maxData)
	for range 2000 {
		size := []int{2, 1, maxData, 1 + random.IntN(3*maxData)}[random.IntN(4)]
		if random.IntN(2) == 0 {
			chunk := data[random.IntN(maxData):][:size]
			b := block.Get(size)
			copy(b.Bytes, chunk)
			got.add(b)
			want.Write(chunk)
		} else {
			p := make([]byte, size)
			require.True(t, bytes.Equal(want.Next(size), p[:got.read(p)]))
		}
		require.Equal(t, want.Len(), got.len)
		require.LessOrEqual(t, got.blocks.Len(), got.len/(8*kib)+2)
	}
}
