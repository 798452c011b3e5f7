// Ring has each rank greet the next. scripts/check-install builds it in a module of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft-fabric/weft/job"
)

func main() {
	ctx := context.Background()
	world, err := job.Join(ctx, job.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(greet(ctx, world), world.Close()); err != nil {
		log.Fatal(err)
	}
}

func greet(ctx context.Context, world *job.Group) error {
	next := (world.Rank() + 1) % world.Size()
	if err := world.Send(ctx, next, 0, fmt.Append(nil, "rank ", world.Rank())); err != nil {
		return err
	}
	name := make([]byte, 32)
	status, err := world.Recv(ctx, job.AnySource, 0, name)
	if err == nil {
		fmt.Printf("rank %d heard from %s\n", world.Rank(), name[:status.Len])
	}
	return err
}
