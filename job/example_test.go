package job_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/job"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// joinAlone makes a job of one, so that an example can run several in one process. A
// program would pass an empty Config, and leave the rest to its launcher.
func joinAlone(nameDir string) *job.Group {
	world, err := job.Join(context.Background(), job.Config{Size: 1, NameDir: nameDir, Fabric: fabric.Config{Provider: "shm"}})
	check(err)
	return world
}

// Each rank passes its number to the next.
func Example() {
	ctx, world := context.Background(), joinAlone("")
	defer world.Close()

	mine, theirs := []int{world.Rank()}, []int{-1}
	sending := world.PostSend((world.Rank()+1)%world.Size(), 7, job.Bytes(mine))
	status, err := world.Recv(ctx, job.AnySource, 7, job.Bytes(theirs))
	check(err)
	_, err = sending.Wait(ctx)
	check(err)
	fmt.Printf("rank %d of %d got %d from rank %d\n", world.Rank(), world.Size(), theirs[0], status.From)
	// Output: rank 0 of 1 got 0 from rank 0
}

// The ranks share out the terms of a series. Any number of them prints the same.
func ExampleAllreduce() {
	ctx, world := context.Background(), joinAlone("")
	defer world.Close()

	sum := []float64{0}
	for i := world.Rank(); i < 1_000_000; i += world.Size() {
		sum[0] += 8 / float64((4*i+1)*(4*i+3))
	}
	check(job.Allreduce(ctx, world, job.Sum, sum, sum))
	fmt.Printf("%.4f\n", sum[0])
	// Output: 3.1416
}

// The ranks form rows of four, each with collectives of its own.
func ExampleGroup_Split() {
	ctx, world := context.Background(), joinAlone("")
	defer world.Close()

	row, err := world.Split(ctx, world.Rank()/4, 0)
	check(err)
	defer row.Close()
	members := make([]int, row.Size())
	check(row.Allgather(ctx, job.Bytes([]int{world.Rank()}), job.Bytes(members)))
	fmt.Println("this row has ranks", members)
	// Output: this row has ranks [0]
}

// Two jobs meet by name. Either may come first.
func ExampleGroup_Accept() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "names")
	check(err)
	defer os.RemoveAll(dir)

	go func() {
		world := joinAlone(dir)
		defer world.Close()
		server, err := world.Connect(ctx, "ocean model")
		check(err)
		check(server.Send(ctx, 0, 0, []byte("wind")))
	}()

	world := joinAlone(dir)
	defer world.Close()
	client, err := world.Accept(ctx, "ocean model")
	check(err)
	text := make([]byte, 16)
	status, err := client.Recv(ctx, 0, 0, text)
	check(err)
	fmt.Printf("%s, from a job of %d\n", text[:status.Len], client.Size())
	// Output: wind, from a job of 1
}

// Two jobs meet at a port, and merge for a collective.
func ExampleGroup_OpenPort() {
	ctx := context.Background()
	total := func(link *job.Group, value int) int {
		both, err := link.Merge(ctx)
		check(err)
		values := []int{value}
		check(job.Allreduce(ctx, both, job.Sum, values, values))
		return values[0]
	}

	world := joinAlone("")
	defer world.Close()
	port := world.OpenPort()
	defer port.Close()

	go func(token string) { // which reaches the other job as a password would
		world := joinAlone("")
		defer world.Close()
		server, err := world.ConnectPort(ctx, token)
		check(err)
		total(server, 2)
	}(port.Token())

	client, err := world.AcceptPort(ctx, port)
	check(err)
	fmt.Println(total(client, 40))
	// Output: 42
}
