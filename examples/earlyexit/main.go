// Earlyexit keeps nine ranks at work while all the others finish at once. In each
// round, rank 16 sends 8 bytes to each of ranks 48 to 55, and the nine hold a barrier.
//
//	go build ./examples/earlyexit
//	weft run -n 128 ./earlyexit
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

// busy lists the ranks that stay. The first is the sender.
var busy = []int{16, 48, 49, 50, 51, 52, 53, 54, 55}

func main() {
	rounds := flag.Int("rounds", 200_000, "how many rounds to run")
	split := flag.Bool("split", false, "make the group with Split, which every rank calls before it leaves")
	flag.Parse()

	ctx := context.Background()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(ctx, world, *rounds, *split), world.Close()); err != nil {
		log.Fatalf("rank %d: %v", world.Rank(), err)
	}
}

func run(ctx context.Context, world *job.Group, rounds int, split bool) error {
	if need := slices.Max(busy) + 1; world.Size() < need {
		return fmt.Errorf("this needs at least %d ranks, and has %d: start it with weft run -n 128", need, world.Size())
	}
	nine, err := groupOfNine(ctx, world, split)
	if nine == nil {
		return err
	}
	word := make([]int64, 1)
	for round := range int64(rounds) {
		if err := runRound(ctx, nine, round, word); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
	}
	fmt.Printf("rank %d finished %d rounds\n", world.Rank(), rounds)
	return nil
}

// groupOfNine returns nil on the ranks that are free to leave.
func groupOfNine(ctx context.Context, world *job.Group, split bool) (*job.Group, error) {
	stays := slices.Contains(busy, world.Rank())
	switch {
	case split && stays:
		return world.Split(ctx, 0, 0)
	case split:
		return world.Split(ctx, job.NoGroup, 0)
	case stays:
		return world.Subgroup(ctx, busy...) // the others need not know
	}
	return nil, nil
}

func runRound(ctx context.Context, nine *job.Group, round int64, word []int64) error {
	if nine.Rank() == 0 {
		word[0] = round
		for to := 1; to < nine.Size(); to++ {
			if err := nine.Send(ctx, to, 0, job.Bytes(word)); err != nil {
				return err
			}
		}
	} else if _, err := nine.Recv(ctx, 0, 0, job.Bytes(word)); err != nil {
		return err
	}
	if word[0] != round {
		return fmt.Errorf("the message is from round %d", word[0])
	}
	return nine.Barrier(ctx)
}
