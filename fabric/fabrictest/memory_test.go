package fabrictest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMemoryReordersByItsSeed(t *testing.T) {
	arrivals := func(seed uint64) (order []int) {
		failure, _, _ := newSuite(NewMemory(MemoryOptions{Reorder: seed}), nil).try(func(t *testCase) {
			from, to := t.connection()
			from.transfer(to, make([]int, 100)...)
			order = to.arrivals()
		})
		require.Empty(t, failure)
		return order
	}
	require.True(t, slices.IsSorted(arrivals(0)))
	require.False(t, slices.IsSorted(arrivals(1)))
	require.Equal(t, arrivals(1), arrivals(1))
	require.NotEqual(t, arrivals(1), arrivals(2))
}
