package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/sys/topology"
	"github.com/weft-fabric/weft/job"
)

const (
	rankVerb = "rank"
	timeout  = 2 * time.Minute // for one figure
)

// arguments are what both loops take.
func (r *row) arguments(least time.Duration) []string {
	return []string{strconv.Itoa(r.bytes), fmt.Sprint(least.Seconds())}
}

// cpus gives each rank a CPU, or is nil if there are too few.
func (r *row) cpus() []int {
	allowed, _ := topology.AllowedCPUs() // without the list, no rank is bound
	if len(allowed) < r.ranks {
		return nil
	}
	return allowed[:r.ranks]
}

func measureWeft(r *row, least time.Duration) float64 {
	return harness.Figure(harness.RunRanks(r.ranks, r.cpus(), append([]string{rankVerb}, r.arguments(least)...)...))
}

func runRank(bytes int, least float64) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	world := harness.Must(job.Join(ctx, job.Config{}))
	harness.Check(errors.Join(loop(ctx, world, bytes, least), world.Close()))
}

// loop is the same loop as mpi/loop.c, which explains it.
func loop(ctx context.Context, world *job.Group, bytes int, least float64) error {
	in, out := slices.Repeat([]float64{float64(world.Rank() + 1)}, bytes/8), make([]float64, bytes/8)
	seconds := []float64{0}
	for calls := 1; ; calls *= 2 {
		err := world.Barrier(ctx)
		start := time.Now()
		for i := 0; i < calls && err == nil; i++ {
			if bytes == 0 {
				err = world.Barrier(ctx)
			} else {
				err = job.Allreduce(ctx, world, job.Sum, in, out)
			}
		}
		seconds[0] = time.Since(start).Seconds()
		if err := errors.Join(err, job.Allreduce(ctx, world, job.Max, seconds, seconds)); err != nil {
			return err
		}
		if seconds[0] < least || calls < 4 {
			continue
		}
		want := float64(world.Size() * (world.Size() + 1) / 2)
		if slices.ContainsFunc(out, func(sum float64) bool { return sum != want }) {
			return errors.New("a sum is wrong")
		}
		if world.Rank() == 0 {
			fmt.Println(seconds[0] * 1e6 / float64(calls))
		}
		return nil
	}
}
