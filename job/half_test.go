package job

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/sys/half"
)

// sumEveryWay returns the sum of the ranks' values, on which every reduction and rank must agree.
func sumEveryWay(t *testing.T, members []*Group, op Op[uint16], values func(rank int) []uint16) []uint16 {
	ctx, size := patient(t), len(members)
	sums := make([][]uint16, size)
	allSucceed(t, members, func(g *Group) error {
		sums[g.Rank()] = values(g.Rank())
		return outcome(ctx, PostAllreduce(g, op, sums[g.Rank()], sums[g.Rank()]))
	})
	allSucceed(t, members, func(g *Group) error {
		var out, want []uint16
		if g.Rank() == 1 {
			out, want = make([]uint16, len(sums[0])), sums[0]
		}
		err := Reduce(ctx, g, 1, op, values(g.Rank()), out)
		return check(err, slices.Equal(out, want) && slices.Equal(sums[g.Rank()], sums[0]))
	})
	allSucceed(t, members, func(g *Group) error {
		count := len(sums[0]) / size * size
		in := values(g.Rank())[:count]
		out := share(in, g.Rank(), size)
		err := ReduceScatter(ctx, g, op, in, out)
		return check(err, slices.Equal(out, share(sums[0][:count], g.Rank(), size)))
	})
	return sums[0]
}

func TestHalfSumsAreRoundedOnce(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	for format, op := range map[half.Format]Op[uint16]{half.BFloat16: SumBFloat16, half.Float16: SumFloat16} {
		for _, test := range []struct{ size, count int }{{2, 20_001}, {3, 0}, {3, minSlab/8 + 7}, {4, 100}, {5, 100}, {5, 20_001}} {
			// Sums of these integers are exact in float32, in any order, and need more bits than 16 have.
			random, exact, values := rand.New(rand.NewPCG(1, 2)), make([]float32, test.count), make([][]uint16, test.size)
			for rank := range values {
				wide := make([]float32, test.count)
				for i := range wide {
					wide[i] = float32(random.IntN(255)+1) * float32(int(1)<<random.IntN(6))
					exact[i] += wide[i]
				}
				values[rank] = make([]uint16, test.count)
				format.Round(values[rank], wide)
			}
			want := make([]uint16, test.count)
			format.Round(want, exact)
			got := sumEveryWay(t, firstRanks(ctx, t, worlds, test.size), op, func(rank int) []uint16 { return slices.Clone(values[rank]) })
			assert.True(t, slices.Equal(want, got), "%+v", test)
		}
	}
}

func TestHalfSumsOfSpecialValues(t *testing.T) {
	worlds := startJob(t, 3)
	const minus = 0x8000
	for _, f := range []struct {
		op                           Op[uint16]
		one, tie, infinity, quietNaN uint16 // tie is half of the step after one
	}{
		{SumBFloat16, 0x3f80, 0x3b80, 0x7f80, 0x7fc0},
		{SumFloat16, 0x3c00, 0x1000, 0x7c00, 0x7e00},
	} {
		for _, test := range [][4]uint16{ // three terms and their sum
			{f.one, f.tie, 0, f.one},
			{f.one + 1, f.tie, 0, f.one + 2},
			{f.one, f.tie, f.tie, f.one + 1},
			{1, 2, minus | 7, minus | 4},
			{minus, minus, minus, minus},
			{f.one, minus | f.one, minus, 0},
			{f.infinity - 1, f.infinity - 1, 0, f.infinity},
			{minus | f.infinity, f.one, f.one, minus | f.infinity},
			{f.infinity, minus | f.infinity, f.one, f.quietNaN},
			{f.infinity + 1, f.one, math.MaxUint16, f.quietNaN},
		} {
			got := sumEveryWay(t, worlds, f.op, func(rank int) []uint16 { return slices.Repeat(test[rank:rank+1], 27) })
			assert.Equal(t, slices.Repeat(test[3:], 27), got, "%#04x", test)
		}
	}
}
