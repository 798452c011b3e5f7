package job

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A trial runs one collective on every member, and checks the result against a serial
// one. Length is in bytes: of a block, where there are blocks.
type trial struct {
	name    string
	lengths []int // on each side of every change of algorithm
	prepare func(size, root, length int) func(context.Context, *Group) error
}

var trials = []trial{
	{"barrier", []int{0}, func(int, int, int) func(context.Context, *Group) error {
		return func(ctx context.Context, g *Group) error { return g.Barrier(ctx) }
	}},
	{"broadcast", []int{0, 1, largeBroadcast - 1, largeBroadcast + 3}, tryBroadcast},
	{"gather", []int{0, 3, smallGatherBlock, smallGatherBlock + 1, 20_000}, tryGather(false)},
	{"allgather", []int{0, 3, ringShare - 1, ringShare}, tryGather(true)},
	{"reduce", []int{0, 8, smallReduction, smallReduction + 8, 100_008}, tryReduce(false)},
	{"allreduce", []int{0, 8, 56, smallReduction, smallReduction + 8, 100_008, 17*ringShare + 8}, tryReduce(true)},
	{"alltoall", []int{0, 1, smallAlltoall, smallAlltoall + 1, 20_000}, tryAlltoall},
	{"scatter", []int{0, 3, smallScatter / 3, smallGatherBlock, smallGatherBlock + 1, 20_000}, tryScatter},
	{"reduce-scatter", []int{0, 8, smallReduction / 4, ringShare - 8, ringShare}, tryReduceScatter},
	{"gatherv", []int{0, 3, 20_000}, tryGatherv(false)},
	{"allgatherv", []int{0, 3, 4000, 2 * ringShare}, tryGatherv(true)},
	{"alltoallv", []int{0, 3, 10_000}, tryAlltoallv},
	{"posted", []int{8, 10_000}, tryPosted},
}

func check(err error, right bool) error {
	if err == nil && !right {
		return errors.New("the result is wrong")
	}
	return err
}

func tryBroadcast(_, root, length int) func(context.Context, *Group) error {
	want := noise(root, length)
	return func(ctx context.Context, g *Group) error {
		data := make([]byte, length)
		if g.Rank() == root {
			copy(data, want)
		}
		err := g.Broadcast(ctx, root, data)
		defer clear(data) // the race detector sees any later use
		return check(err, bytes.Equal(data, want))
	}
}

func tryGather(toAll bool) func(size, root, length int) func(context.Context, *Group) error {
	return func(size, root, length int) func(context.Context, *Group) error {
		want := noise(root, size*length)
		return func(ctx context.Context, g *Group) (err error) {
			mine := share(want, g.Rank(), size)
			if !toAll && g.Rank() != root {
				return g.Gather(ctx, root, mine, nil)
			}
			all := make([]byte, len(want))
			defer clear(all)
			if toAll {
				err = g.Allgather(ctx, mine, all)
			} else {
				err = g.Gather(ctx, root, mine, all)
			}
			return check(err, bytes.Equal(all, want))
		}
	}
}

func tryReduce(toAll bool) func(size, root, length int) func(context.Context, *Group) error {
	return func(size, root, length int) func(context.Context, *Group) error {
		// Each rank gives a different multiple, so none can be missed or counted twice.
		base, want := make([]uint64, length/8), make([]uint64, length/8)
		copy(Bytes(base), noise(root, length))
		for i, value := range base {
			want[i] = value * (1<<size - 1)
		}
		return func(ctx context.Context, g *Group) (err error) {
			in := make([]uint64, len(base))
			for i, value := range base {
				in[i] = value << g.Rank()
			}
			before, out := slices.Clone(in), in
			defer clear(in)
			inPlace := (g.Rank()+root)%3 == 0
			if !inPlace {
				out = make([]uint64, len(in))
			}
			switch {
			case toAll:
				err = Allreduce(ctx, g, Sum, in, out)
			case g.Rank() == root:
				err = Reduce(ctx, g, root, Sum, in, out)
			default:
				err = Reduce(ctx, g, root, Sum, in, nil)
				return check(err, slices.Equal(in, before))
			}
			return check(err, slices.Equal(out, want) && (inPlace || slices.Equal(in, before)))
		}
	}
}

func tryAlltoall(size, seed, length int) func(context.Context, *Group) error {
	blocks := noise(seed, length+size*size)
	block := func(from, to int) []byte { return blocks[from*size+to:][:length] }
	return func(ctx context.Context, g *Group) error {
		var in, want []byte
		for other := range size {
			in, want = append(in, block(g.Rank(), other)...), append(want, block(other, g.Rank())...)
		}
		out := make([]byte, len(in))
		defer clear(out)
		err := g.Alltoall(ctx, in, out)
		return check(err, bytes.Equal(out, want))
	}
}

// firstRanks makes a group of a job's first few ranks.
func firstRanks(ctx context.Context, t *testing.T, worlds []*Group, size int) []*Group {
	return derive(t, worlds[:size], func(g *Group) (*Group, error) { return g.Subgroup(ctx, allMembers(0, size, 0)...) })
}

func TestCollectivesAreRightForAnyNumberOfRanks(t *testing.T) {
	ctx, worlds, random := patient(t), startJob(t, 17), rand.New(rand.NewPCG(1, 2))
	for size := 1; size <= len(worlds); size++ {
		if testing.Short() && size > 8 && size != 13 {
			continue
		}
		members := firstRanks(ctx, t, worlds, size)
		for _, trial := range trials {
			for _, length := range trial.lengths {
				roots := []int{random.IntN(size)}
				if size == 6 { // with primaries, secondaries and members that are alone
					roots = allMembers(0, size, 0)
				}
				for _, root := range roots {
					run := trial.prepare(size, root, length)
					for rank, err := range outcomes(members, func(g *Group) error { return run(ctx, g) }) {
						require.NoError(t, err, "%s of %d bytes, root %d, on rank %d of %d", trial.name, length, root, rank, size)
					}
				}
			}
		}
	}
}

func TestReductionOfSeveralSlabs(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	for _, size := range []int{2, 3} {
		members := firstRanks(ctx, t, worlds, size)
		for _, toAll := range []bool{false, true} {
			run := tryReduce(toAll)(size, 1, minSlab+8) // the last slab has fewer values than ranks
			allSucceed(t, members, func(g *Group) error { return run(ctx, g) })
		}
	}
}

func TestEveryRankGetsTheSameBits(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 7)
	for _, count := range []int{64, smallReduction, 7 * ringShare / 4} {
		results := make([][]float32, len(worlds))
		allSucceed(t, worlds, func(g *Group) error {
			random, values := rand.New(rand.NewPCG(3, uint64(g.Rank()))), make([]float32, count)
			for i := range values {
				values[i] = float32(random.NormFloat64()) * float32(int(1)<<random.IntN(30)) // so that order shows
			}
			values[0] = math.Float32frombits(0x7fc00001 + uint32(g.Rank())) // NaNs that differ
			results[g.Rank()] = values
			return Allreduce(ctx, g, Sum, values, values)
		})
		for _, result := range results {
			require.True(t, bytes.Equal(Bytes(results[0]), Bytes(result)))
		}
	}
}

func TestOps(t *testing.T) {
	apply := func(op Op[int8]) []int8 {
		out := []int8{6, -1, 3, 0, 5}
		op(out, out, []int8{3, 2, 3, 7, -2})
		return out
	}
	assert.Equal(t, []int8{9, 1, 6, 7, 3}, apply(Sum))
	assert.Equal(t, []int8{18, -2, 9, 0, -10}, apply(Product))
	assert.Equal(t, []int8{3, -1, 3, 0, -2}, apply(Min))
	assert.Equal(t, []int8{6, 2, 3, 7, 5}, apply(Max))
	assert.Equal(t, []int8{2, 2, 3, 0, 4}, apply(And))
	assert.Equal(t, []int8{7, -1, 3, 7, -1}, apply(Or))
	assert.Equal(t, []int8{5, -3, 0, 7, -5}, apply(Xor))
}

func TestBarrierHoldsEveryRankForTheLast(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 6)
	for last := range worlds {
		passed := make(chan error, len(worlds))
		for _, g := range slices.Delete(slices.Clone(worlds), last, last+1) {
			go func() { passed <- g.Barrier(ctx) }()
			eventually(t, "it is in the barrier", func() bool { return g.coll.phase.Load()%2 == 1 })
		}
		require.Empty(t, passed)
		require.NoError(t, worlds[last].Barrier(ctx))
		for range len(worlds) - 1 {
			require.NoError(t, <-passed)
		}
	}
}

// Barriers get through even when a flood leaves room for nothing but announcements.
func TestCollectivesPassAFlood(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 2, func(s *session) { s.config.Fabric.UnmatchedBudget = 64 << 10 })
	allSucceed(t, worlds, func(g *Group) error {
		flood := make([]Request, 100)
		for i := range flood {
			flood[i] = g.PostSend(1-g.Rank(), 0, make([]byte, 8<<10))
		}
		err := g.Barrier(ctx)
		assert.False(t, flood[len(flood)-1].Done(), "the flood should be held back")
		assert.NoError(t, g.Barrier(ctx))
		for _, request := range flood {
			request.Cancel()
		}
		return err
	})
}

func TestCollectivesDoNotAllocate(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	const rounds = 10
	loops := make([]func(), len(worlds))
	for rank, g := range worlds {
		small, large := make([]float64, 1), make([]float64, 4*smallReduction/8)
		in, out := make([]byte, 40), make([]byte, 40)
		halves, ins, outs := make([]uint16, 40), slices.Collect(slices.Chunk(in, 8)), slices.Collect(slices.Chunk(out, 8))
		loops[rank] = func() {
			for range rounds {
				_ = g.Barrier(ctx)
				_ = Allreduce(ctx, g, Sum, small, small)
				_ = Allreduce(ctx, g, Sum, large, large)
				_ = Reduce(ctx, g, 1, Max, small, small)
				_ = g.Broadcast(ctx, 1, in)
				_ = g.Gather(ctx, 1, in[:8], out)
				_ = g.Allgather(ctx, in[:8], out)
				_ = g.Alltoall(ctx, in, out)
				_ = g.Scatter(ctx, 1, in, out[:8])
				_ = g.Gatherv(ctx, 1, in[:8], outs)
				_ = g.Allgatherv(ctx, in[:8], outs)
				_ = g.Alltoallv(ctx, ins, outs)
				_ = ReduceScatter(ctx, g, Xor, in, out[:8])
				_ = ReduceScatter(ctx, g, Sum, large[:5000], large[5000:6000])
				_ = Allreduce(ctx, g, SumBFloat16, halves, halves)
				_ = ReduceScatter(ctx, g, SumFloat16, halves[:20], halves[20:24])
				first, second := PostAllreduce(g, Sum, small, small), g.PostAlltoallv(ins, outs)
				runtime.Gosched() // so that the worker often runs them
				_, _ = second.Wait(ctx)
				_, _ = first.Wait(ctx)
			}
		}
	}
	// Starting goroutines allocates, as does an engine's pool that is still growing.
	// One allocation in any call would add rounds times ranks.
	allocations := testing.AllocsPerRun(3, func() { together(worlds, func(g *Group) { loops[g.Rank()]() }) })
	assert.Less(t, allocations, float64(rounds*len(worlds)))
	allSucceed(t, worlds, barrierIn(ctx)) // so none of them failed
}
