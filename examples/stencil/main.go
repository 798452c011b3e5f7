// Stencil spreads heat over a square plate. Each rank has a strip of its rows, and swaps
// the edges with its neighbours at every step. At the end the ranks check their strips
// against a serial run, bit for bit.
//
//	go build ./examples/stencil
//	weft run -n 4 ./stencil
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/weft-fabric/weft/job"
)

func main() {
	side := flag.Int("side", 256, "the number of cells along each side of the plate")
	steps := flag.Int("steps", 500, "how many steps to take")
	flag.Parse()

	ctx := context.Background()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, world, *side, *steps), world.Close()); err != nil {
		log.Fatalf("rank %d: %v", world.Rank(), err)
	}
}

func run(ctx context.Context, world *job.Group, side, steps int) error {
	rank, size := world.Rank(), world.Size()
	if side < size {
		return fmt.Errorf("each of %d ranks needs a row, and there are %d: raise -side", size, side)
	}
	first, end := side*rank/size, side*(rank+1)/size
	mine := newStrip(side, first, end)
	for range steps {
		if err := step(ctx, world, mine); err != nil {
			return err
		}
	}

	whole := newStrip(side, 0, side)
	for range steps {
		whole.relax(1, side)
		whole.advance()
	}
	wrong, hottest := []int{0}, []float64{0}
	for row := 1; row <= mine.rows; row++ {
		if !slices.Equal(mine.row(row), whole.row(first+row)) {
			wrong[0]++
		}
		hottest[0] = max(hottest[0], slices.Max(mine.row(row)))
	}
	if err := job.Allreduce(ctx, world, job.Sum, wrong, wrong); err != nil {
		return err
	}
	if wrong[0] > 0 {
		return fmt.Errorf("%d rows differ from the serial run", wrong[0])
	}
	if err := job.Reduce(ctx, world, 0, job.Max, hottest, hottest); err != nil || rank != 0 {
		return err
	}
	fmt.Printf("%d ranks match the serial run; the hottest cell is at %.4f\n", size, hottest[0])
	return nil
}

// step works on the middle of the strip while its edges travel.
func step(ctx context.Context, world *job.Group, s *strip) error {
	transfers := make([]job.Request, 0, 4)
	swap := func(neighbour, edge, halo int) {
		if neighbour >= 0 && neighbour < world.Size() {
			transfers = append(transfers,
				world.PostRecv(neighbour, 0, job.Bytes(s.row(halo))),
				world.PostSend(neighbour, 0, job.Bytes(s.row(edge))))
		}
	}
	swap(world.Rank()-1, 1, 0)
	swap(world.Rank()+1, s.rows, s.rows+1)

	s.relax(2, s.rows-1)
	var failures error
	for _, transfer := range transfers {
		_, err := transfer.Wait(ctx)
		failures = errors.Join(failures, err)
	}
	s.relax(1, 1)
	s.relax(s.rows, s.rows)
	s.advance()
	return failures
}
