package common

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeptFindsExactlyTheBlocksRoundABuffer(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 0)), make([]byte, 1<<12)
	span := func() [2]int {
		start := random.IntN(len(memory))
		return [2]int{start, start + 1 + random.IntN(len(memory)-start)>>random.IntN(8)}
	}
	var kept Kept
	forgets := map[[2]int]func(){}
	for range 2000 {
		if s := span(); forgets[s] == nil && len(forgets) < 50 {
			forgets[s] = kept.Keep(memory[s[0]:s[1]], 0)
		}
		part, want := span(), 0
		for s := range forgets {
			if s[0] <= part[0] && part[1] <= s[1] {
				want++
			}
		}
		require.Len(t, slices.Collect(kept.around(memory[part[0]:part[1]])), want)
	}
	for _, forget := range forgets {
		forget()
	}
	require.Empty(t, kept.cells)
}
