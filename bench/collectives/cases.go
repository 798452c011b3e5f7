package main

import (
	"context"
	"errors"
	"slices"

	"github.com/weft-fabric/weft/internal/sys/half"
	"github.com/weft-fabric/weft/job"
)

// training lists the cases that are measured at three sizes. mpi/loop.c has the same.
var training = []string{
	"reduce-scatter", "scatter", "gatherv", "allgatherv", "alltoallv",
	"allreduce-bfloat16", "allreduce-float16", "posted-allreduce", "posted-reduce-scatter", "four-posted-allreduces",
}

// A benchCase is a call, and a check of its result.
type benchCase struct {
	call  func() error
	right func() bool
}

// newCase fills every block that rank r gives with r+1. Rank 0 is the root.
func newCase(ctx context.Context, g *job.Group, name string, bytes int) benchCase {
	count, size := bytes/8, g.Size()
	blocks := max(size, 4)
	in, out := slices.Repeat([]float64{float64(g.Rank() + 1)}, blocks*count), make([]float64, blocks*count)
	block := func(values []float64, i int) []float64 { return values[i*count:][:count] }
	in0, out0, inAll := block(in, 0), block(out, 0), in[:size*count]
	var ins, outs [][]byte
	for rank := range size {
		ins, outs = append(ins, job.Bytes(block(in, rank))), append(outs, job.Bytes(block(out, rank)))
	}
	holds := func(want ...float64) func() bool {
		return func() bool {
			for i, value := range out[:len(want)*count] {
				if value != want[i/count] {
					return false
				}
			}
			return true
		}
	}
	sum, gathered := float64(size*(size+1)/2), make([]float64, size)
	for rank := range gathered {
		gathered[rank] = float64(rank + 1)
	}
	wait := func(r job.Request) error {
		_, err := r.Wait(ctx)
		return err
	}

	switch name {
	case "allreduce":
		return benchCase{func() error { return job.Allreduce(ctx, g, job.Sum, in0, out0) }, holds(sum)}
	case "reduce-scatter":
		return benchCase{func() error { return job.ReduceScatter(ctx, g, job.Sum, inAll, out0) }, holds(sum)}
	case "scatter":
		return benchCase{func() error { return g.Scatter(ctx, 0, job.Bytes(inAll), outs[0]) }, holds(1)}
	case "gatherv":
		if g.Rank() != 0 {
			gathered = nil
		}
		return benchCase{func() error { return g.Gatherv(ctx, 0, ins[0], outs) }, holds(gathered...)}
	case "allgatherv":
		return benchCase{func() error { return g.Allgatherv(ctx, ins[0], outs) }, holds(gathered...)}
	case "alltoallv":
		return benchCase{func() error { return g.Alltoallv(ctx, ins, outs) }, holds(gathered...)}
	case "allreduce-bfloat16":
		return newHalfCase(ctx, g, half.BFloat16, job.SumBFloat16, bytes)
	case "allreduce-float16":
		return newHalfCase(ctx, g, half.Float16, job.SumFloat16, bytes)
	case "posted-allreduce":
		return benchCase{func() error { return wait(job.PostAllreduce(g, job.Sum, in0, out0)) }, holds(sum)}
	case "posted-reduce-scatter":
		return benchCase{func() error { return wait(job.PostReduceScatter(g, job.Sum, inAll, out0)) }, holds(sum)}
	case "four-posted-allreduces":
		return benchCase{func() error {
			var posted [4]job.Request
			for i := range posted {
				posted[i] = job.PostAllreduce(g, job.Sum, block(in, i), block(out, i))
			}
			return errors.Join(wait(posted[0]), wait(posted[1]), wait(posted[2]), wait(posted[3]))
		}, holds(sum, sum, sum, sum)}
	}
	return benchCase{func() error { return g.Barrier(ctx) }, holds()}
}

// newHalfCase has every rank give ones.
func newHalfCase(ctx context.Context, g *job.Group, format half.Format, op job.Op[uint16], bytes int) benchCase {
	var values [2]uint16
	format.Round(values[:], []float32{1, float32(g.Size())})
	in, out := slices.Repeat(values[:1], bytes/2), make([]uint16, bytes/2)
	return benchCase{
		func() error { return job.Allreduce(ctx, g, op, in, out) },
		func() bool { return !slices.ContainsFunc(out, func(sum uint16) bool { return sum != values[1] }) },
	}
}
