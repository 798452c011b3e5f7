package bulk

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRangesAgreeWithABitmap(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	var r ranges
	for range 200 {
		r.Reset()
		have := make([]bool, 101)
		for range 60 {
			start := rng.IntN(100)
			end := min(100, start+rng.IntN(10))
			for r.Add(start, end); start < end; start++ {
				have[start] = true
			}
			require.Equal(t, slices.Index(have, false), r.Prefix())
		}
	}
}
