package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/ranks"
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
func (r *row) cpus() (cpus []int) {
	var allowed unix.CPUSet
	if runtime.NumCPU() < r.ranks || unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	for cpu := 0; len(cpus) < r.ranks; cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func measureWeft(r *row, least time.Duration) (float64, error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	var output strings.Builder
	started, err := ranks.Start(ranks.Spec{
		Count: r.ranks, Program: program, Args: append([]string{rankVerb}, r.arguments(least)...),
		Env:  append(os.Environ(), "FI_TCP_IFACE=lo"),
		CPUs: slices.Collect(slices.Chunk(r.cpus(), 1)), Stdout: &output, Stderr: os.Stderr,
	})
	if err == nil {
		err = started.Wait()
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(output.String()), 64)
}

func runRank() error {
	bytes, bytesErr := strconv.Atoi(os.Args[2])
	least, leastErr := strconv.ParseFloat(os.Args[3], 64)
	if err := errors.Join(bytesErr, leastErr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		return err
	}
	return errors.Join(loop(ctx, world, bytes, least), world.Close())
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
