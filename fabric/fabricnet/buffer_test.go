package fabricnet

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABufferAgreesWithAPlainOneAndKeepsNoSparePage(t *testing.T) {
	var got buffer
	var want bytes.Buffer
	random, data := rand.New(rand.NewPCG(3, 4)), noise(4*maxData)
	for range 2000 {
		size := []int{0, 1, maxData, random.IntN(3 * maxData)}[random.IntN(4)]
		if random.IntN(2) == 0 {
			chunk := data[random.IntN(maxData):][:size]
			got.write(chunk)
			want.Write(chunk)
		} else {
			p := make([]byte, size)
			require.True(t, bytes.Equal(want.Next(size), p[:got.read(p)]))
		}
		require.Equal(t, want.Len(), got.len)
		require.Equal(t, (got.start+got.len+maxData-1)/maxData, got.pages.Len())
	}
}
