package fabrictest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

func ExampleCheck() {
	memory := fabrictest.NewMemory(fabrictest.MemoryOptions{})
	for result := range fabrictest.Check(memory, fabrictest.Only("frames/exactly-once", "lossless/order")) {
		switch {
		case result.Err != nil:
			fmt.Println(result.Err)
		case result.Skipped != "":
			fmt.Println(result.Rule, "skipped:", result.Skipped)
		default:
			fmt.Println(result.Rule, "holds")
		}
	}
	// Output:
	// frames/exactly-once holds
	// lossless/order skipped: the provider is not Lossless
}

func ExampleFaulty() {
	ctx := context.Background()
	network := fabrictest.NewFaulty(fabrictest.NewMemory(fabrictest.MemoryOptions{Rails: 2}))
	open := func() *fabric.Endpoint {
		ep, err := fabric.Open(fabric.Config{Provider: "memory", Providers: []provider.Provider{network}})
		if err != nil {
			log.Fatal(err)
		}
		return ep
	}
	sender, receiver := open(), open()
	peer, err := sender.Connect(ctx, receiver.Addr())
	if err != nil {
		log.Fatal(err)
	}
	defer receiver.Close()
	defer sender.Close()

	// Whichever rail carries the next frame goes down under it.
	network.InjectAt(fabrictest.LinkDown, fabrictest.AnyRail, network.Frames())
	peer.PostSend(1, []byte("still here"))

	buf := make([]byte, 64)
	status, err := receiver.Recv(ctx, fabric.Match{Tag: 1}, buf)
	fmt.Printf("%q, error %v, after %d fault\n", buf[:status.Len], err, network.Fired())
	// Output: "still here", error <nil>, after 1 fault
}
