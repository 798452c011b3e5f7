package job

import (
	"bytes"
	"context"
	"slices"
	"testing"
)

func tryScatter(size, root, length int) func(context.Context, *Group) error {
	want := noise(root, size*length)
	return func(ctx context.Context, g *Group) error {
		var all []byte
		mine := make([]byte, length)
		if g.Rank() == root {
			all = slices.Clone(want)
			if root%2 == 1 {
				mine = share(all, root, size)
			}
		}
		defer clear(all)
		defer clear(mine)
		err := g.Scatter(ctx, root, all, mine)
		return check(err, bytes.Equal(mine, share(want, g.Rank(), size)) && (g.Rank() != root || bytes.Equal(all, want)))
	}
}

func tryReduceScatter(size, seed, length int) func(context.Context, *Group) error {
	// Each rank gives a different multiple, so none can be missed or counted twice.
	base := make([]uint64, size*length/8)
	copy(Bytes(base), noise(seed, size*length))
	times := func(values []uint64, factor uint64) []uint64 {
		values = slices.Clone(values)
		for i := range values {
			values[i] *= factor
		}
		return values
	}
	return func(ctx context.Context, g *Group) error {
		in, out := times(base, 1<<g.Rank()), make([]uint64, length/8)
		before, want := slices.Clone(in), times(share(base, g.Rank(), size), 1<<size-1)
		if (g.Rank()+seed)%3 == 0 {
			out = share(in, g.Rank(), size)
			copy(share(before, g.Rank(), size), want)
		}
		defer clear(in)
		err := ReduceScatter(ctx, g, Sum, in, out)
		return check(err, slices.Equal(out, want) && slices.Equal(in, before))
	}
}

func TestReduceScatterOfSeveralParts(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 4)
	for _, size := range []int{2, 4} {
		run := tryReduceScatter(size, 0, ringPart+8)
		allSucceed(t, firstRanks(ctx, t, worlds, size), func(g *Group) error { return run(ctx, g) })
	}
}
