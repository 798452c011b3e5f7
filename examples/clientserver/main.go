// Clientserver joins two jobs that are started apart, in either order. Each server rank
// publishes a name of its own, the clients connect to all of them, and client i greets
// server i.
//
//	go build ./examples/clientserver
//	weft run -n 2 ./clientserver -serve &
//	weft run -n 2 ./clientserver
//
// The two jobs need the same number of ranks. Across machines, start them with the
// cluster's launcher, and set WEFT_NAME_DIR to a directory that all of them share.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/weft-fabric/weft/job"
)

func main() {
	isServer := flag.Bool("serve", false, "be the server job")
	wait := flag.Duration("wait", time.Minute, "how long to wait for the other job")
	flag.Parse()
	run := greet
	if *isServer {
		run = serve
	}

	world, err := job.Join(context.Background(), job.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), *wait)
	err = errors.Join(run(ctx, world), world.Close())
	cancel()
	if err != nil {
		log.Fatalf("rank %d: %v", world.Rank(), err)
	}
}

func nameOf(server int) string { return fmt.Sprint("hello/", server) }

func serve(ctx context.Context, world *job.Group) error {
	// Accept is a collective, so a rank that has a name of its own accepts as Self.
	clients, err := world.Self().Accept(ctx, nameOf(world.Rank()))
	if err != nil {
		return err
	}
	defer clients.Close()

	text := make([]byte, 64)
	status, err := clients.Recv(ctx, job.AnySource, 0, text)
	if err != nil {
		return err
	}
	fmt.Printf("server %d got %q from client %d of %d\n", world.Rank(), text[:status.Len], status.From, clients.Size())
	return nil
}

func greet(ctx context.Context, world *job.Group) error {
	servers := make([]*job.Group, world.Size())
	for i := range servers {
		var err error
		servers[i], err = world.Connect(ctx, nameOf(i))
		if err != nil {
			return err
		}
	}
	// Each server came alone, so it is rank 0 of its group.
	return servers[world.Rank()].Send(ctx, 0, 0, []byte("Hello World"))
}
