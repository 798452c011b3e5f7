// Training fits a linear model by data-parallel gradient descent. Each rank sums one layer's
// gradient with the others while it computes the next. Two ranks are killed part-way; the rest
// shrink the group, share the samples out again, and end with the weights of a serial run.
//
//	go build ./examples/training
//	weft run -n 6 --keep-going ./training
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"

	"github.com/weft-fabric/weft/job"
)

const steps = 40

// killAt gives the step in which a world rank is killed.
var killAt = map[int]int64{0: 10, 2: 25}

func main() {
	ctx := context.Background()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, world), world.Close()); err != nil {
		log.Fatalf("rank %d: %v", world.Rank(), err)
	}
}

func run(ctx context.Context, world *job.Group) error {
	var m model
	g := world
	for err := train(ctx, g, &m, world.Rank()); err != nil; err = train(ctx, g, &m, world.Rank()) {
		if !errors.As(err, new(*job.BrokenError)) {
			return err
		}
		survivors, err := g.Shrink(ctx)
		if err != nil {
			return err
		}
		if survivors.Size() == g.Size() {
			return errors.New("a step failed, though no rank was lost")
		}
		g = survivors
	}
	if m != trainSerially() {
		return errors.New("the weights differ from the serial run")
	}
	if g.Rank() == 0 {
		fmt.Printf("%d of %d ranks match the serial run; the loss fell from %d to %d\n", g.Size(), world.Size(), new(model).loss(), m.loss())
	}
	return nil
}

// train takes the remaining steps.
func train(ctx context.Context, g *job.Group, m *model, worldRank int) error {
	if err := catchUp(ctx, g, m); err != nil {
		return err
	}
	first, end := samples*g.Rank()/g.Size(), samples*(g.Rank()+1)/g.Size()
	for m.step() < steps {
		var gradient [layers][width]int64
		var sums [layers]job.Request
		for layer := range layers {
			m.gradient(layer, first, end, &gradient[layer]) // while the earlier layers are summed
			sums[layer] = job.PostAllreduce(g, job.Sum, gradient[layer][:], gradient[layer][:])
		}
		if step, doomed := killAt[worldRank]; doomed && step == m.step() {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		var failures error
		for _, sum := range sums {
			_, err := sum.Wait(ctx)
			failures = errors.Join(failures, err)
		}
		if failures != nil {
			return failures
		}
		m.update(&gradient)
	}
	return nil
}

// catchUp gives every rank the newest model. A step that fails on some ranks may have ended on others.
func catchUp(ctx context.Context, g *job.Group, m *model) error {
	newest := []int{int(m.step())*g.Size() + g.Rank()}
	if err := job.Allreduce(ctx, g, job.Max, newest, newest); err != nil {
		return err
	}
	received := *m // a broadcast that fails leaves its buffer undefined
	if err := g.Broadcast(ctx, newest[0]%g.Size(), job.Bytes(received[:])); err != nil {
		return err
	}
	*m = received
	return nil
}
