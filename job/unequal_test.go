package job

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// unevenBlocks gives what one rank has for another: from none to 1.5 times length.
func unevenBlocks(size, seed, length int) func(from, to int) []byte {
	data := noise(seed, 2*length+size*size)
	return func(from, to int) []byte { return data[from*size+to:][:length*((seed+from+3*to)%4)/2] }
}

func listOf(size int, slice func(rank int) []byte) [][]byte {
	list := make([][]byte, size)
	for rank := range list {
		list[rank] = slice(rank)
	}
	return list
}

func roomFor(list [][]byte) [][]byte {
	return listOf(len(list), func(rank int) []byte { return make([]byte, len(list[rank])) })
}

func tryGatherv(toAll bool) func(size, root, length int) func(context.Context, *Group) error {
	return func(size, root, length int) func(context.Context, *Group) error {
		block := unevenBlocks(size, root, length)
		want := listOf(size, func(rank int) []byte { return block(rank, 0) })
		return func(ctx context.Context, g *Group) (err error) {
			mine := want[g.Rank()]
			if !toAll && g.Rank() != root {
				return g.Gatherv(ctx, root, mine, nil)
			}
			all := roomFor(want)
			if g.Rank()%2 == 1 {
				mine = append(all[g.Rank()][:0], mine...)
			}
			if toAll {
				err = g.Allgatherv(ctx, mine, all)
			} else {
				err = g.Gatherv(ctx, root, mine, all)
			}
			return check(err, slices.EqualFunc(all, want, bytes.Equal))
		}
	}
}

func tryAlltoallv(size, seed, length int) func(context.Context, *Group) error {
	block := unevenBlocks(size, seed, length)
	return func(ctx context.Context, g *Group) error {
		want := listOf(size, func(from int) []byte { return block(from, g.Rank()) })
		out := roomFor(want)
		err := g.Alltoallv(ctx, listOf(size, func(to int) []byte { return block(g.Rank(), to) }), out)
		return check(err, slices.EqualFunc(out, want, bytes.Equal))
	}
}

func TestOneWrongLengthFailsEveryRank(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 5)
	for _, size := range []int{2, 5} {
		for _, wanted := range []int{0, 7, 1 << 20} {
			for name, run := range map[string]func(g *Group, in, out [][]byte) error{
				"gatherv":    func(g *Group, in, out [][]byte) error { return g.Gatherv(ctx, 0, in[0], out) },
				"allgatherv": func(g *Group, in, out [][]byte) error { return g.Allgatherv(ctx, in[0], out) },
				"alltoallv":  func(g *Group, in, out [][]byte) error { return g.Alltoallv(ctx, in, out) },
			} {
				errs := allFail(t, firstRanks(ctx, t, worlds, size), ErrMismatch, func(g *Group) error {
					in := listOf(size, func(int) []byte { return make([]byte, 8) })
					out := roomFor(in)
					if g.Rank() == 0 {
						out[size-1] = make([]byte, wanted)
					}
					return run(g, in, out)
				})
				if size == 2 {
					assert.Regexp(t, name+` of \d+ bytes between the ranks`, errors.Join(errs...))
				} else {
					assert.Regexp(t, `it expects \d+ bytes from rank 4 .*which sends 8`, errs[0])
				}
			}
		}
	}
}

func TestWrongLengthsWithTheRightTotalFailEveryRank(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 3)
	for _, size := range []int{2, 3} {
		errs := allFail(t, firstRanks(ctx, t, worlds, size), ErrMismatch, func(g *Group) error {
			in, out := make([][]byte, size), make([][]byte, size)
			if g.Rank() < 2 { // each has its lengths the wrong way round
				in[1-g.Rank()], out[1-g.Rank()] = make([]byte, 3), make([]byte, 5)
			}
			return g.Alltoallv(ctx, in, out)
		})
		assert.ErrorContains(t, errors.Join(errs...), "it expects 5 bytes from rank")
	}
}

func TestAlltoallvConnectsOnlyRanksWithDataForEachOther(t *testing.T) {
	ctx, worlds := patient(t), startJob(t, 8)
	allSucceed(t, worlds, func(g *Group) error { return g.Alltoallv(ctx, make([][]byte, 8), make([][]byte, 8)) })
	require.Len(t, worlds[0].Endpoint().Stats().Peers, 3)
}
