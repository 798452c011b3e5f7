package main

import (
	"context"
	"errors"
	"fmt"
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
	return []string{r.name, strconv.Itoa(r.bytes), fmt.Sprint(least.Seconds())}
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

func runRank(name string, bytes int, least float64) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	world := harness.Must(job.Join(ctx, job.Config{}))
	harness.Check(errors.Join(loop(ctx, world, newCase(ctx, world, name, bytes), least), world.Close()))
}

// loop is the same loop as mpi/loop.c, which explains it.
func loop(ctx context.Context, world *job.Group, c benchCase, least float64) error {
	seconds := []float64{0}
	for calls := 1; ; calls *= 2 {
		err := world.Barrier(ctx)
		start := time.Now()
		for i := 0; i < calls && err == nil; i++ {
			err = c.call()
		}
		seconds[0] = time.Since(start).Seconds()
		if err := errors.Join(err, job.Allreduce(ctx, world, job.Max, seconds, seconds)); err != nil {
			return err
		}
		if seconds[0] < least || calls < 4 {
			continue
		}
		if !c.right() {
			return errors.New("a result is wrong")
		}
		if world.Rank() == 0 {
			fmt.Println(seconds[0] * 1e6 / float64(calls))
		}
		return nil
	}
}
