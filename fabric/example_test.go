package fabric_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/weft-fabric/weft/fabric"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// connectedPair returns two endpoints, and the first one's Peer for the second.
func connectedPair() (client, server *fabric.Endpoint, toServer *fabric.Peer) {
	client, err := fabric.Open(fabric.Config{Provider: "shm"})
	check(err)
	server, err = fabric.Open(fabric.Config{Provider: "shm"})
	check(err)
	toServer, err = client.Connect(context.Background(), server.Addr())
	check(err)
	return client, server, toServer
}

// Two endpoints exchange a message. They would usually be in two processes.
func Example() {
	ctx := context.Background()
	config := fabric.Config{Provider: "shm"} // the zero Config selects every provider

	server, err := fabric.Open(config)
	check(err)
	defer server.Close()
	token := server.Addr().Token() // a secret: pass it on privately

	client, err := fabric.Open(config)
	check(err)
	defer client.Close()
	addr, err := fabric.ParseAddr(token)
	check(err)
	peer, err := client.Connect(ctx, addr)
	check(err)
	check(peer.Send(ctx, 7, []byte("hello")))

	buf := make([]byte, 64)
	status, err := server.Recv(ctx, fabric.Match{Ignore: fabric.AnyTag}, buf)
	check(err)
	fmt.Printf("%q with tag %d over %s\n", buf[:status.Len], status.Tag, peer.Paths()[0].Provider)
	// Output: "hello" with tag 7 over shm
}

// Claim tells a message's size before it needs a buffer.
func ExampleEndpoint_Claim() {
	ctx := context.Background()
	client, server, peer := connectedPair()
	defer server.Close()
	defer client.Close()
	sent := peer.PostSend(1, make([]byte, 300_000))

	message, err := server.Claim(ctx, fabric.Match{Tag: 1})
	check(err)
	status, err := message.Recv(ctx, make([]byte, message.Len))
	check(err)
	_, err = sent.Wait(ctx)
	check(err)
	fmt.Println(status.Len, "bytes")
	// Output: 300000 bytes
}

// A Space keeps a library's messages away from the program's wildcards.
func ExampleEndpoint_Space() {
	ctx := context.Background()
	client, server, peer := connectedPair()
	defer server.Close()
	defer client.Close()
	check(client.Space("library").Send(ctx, peer, 1, []byte("for the library")))
	check(peer.Send(ctx, 1, []byte("for the program")))

	buf, anything := make([]byte, 64), fabric.Match{Ignore: fabric.AnyTag}
	status, err := server.Recv(ctx, anything, buf)
	check(err)
	fmt.Println(string(buf[:status.Len]))
	status, err = server.Space("library").Recv(ctx, anything, buf)
	check(err)
	fmt.Println(string(buf[:status.Len]))
	// Output:
	// for the program
	// for the library
}

// A Queue waits for whichever request ends next.
func ExampleQueue() {
	ctx := context.Background()
	client, server, peer := connectedPair()
	defer server.Close()
	defer client.Close()

	var queue fabric.Queue
	var bufs [3][16]byte
	for i := range bufs {
		server.PostRecv(fabric.Match{Tag: fabric.Tag(i)}, bufs[i][:]).Notify(&queue, uint64(i))
	}
	check(peer.Send(ctx, 2, []byte("two")))

	done := make([]fabric.Completion, len(bufs))
	n, err := queue.Wait(ctx, done)
	check(err)
	for _, c := range done[:n] {
		check(c.Err)
		fmt.Printf("request %d: %s\n", c.ID, bufs[c.ID][:c.Status.Len])
	}
	// Output: request 2: two
}

// A cancelled receive gives its buffer back, and consumes no message.
func ExampleRequest_Cancel() {
	client, server, peer := connectedPair()
	defer server.Close()
	defer client.Close()

	request := peer.PostRecv(1, make([]byte, 64))
	request.Cancel()
	_, err := request.Wait(context.Background())
	fmt.Println(errors.Is(err, context.Canceled))
	// Output: true
}

// A job that hangs can say why. A program might call Dump on a signal, or from an
// HTTP handler.
func ExampleEndpoint_Dump() {
	ep, err := fabric.Open(fabric.Config{Provider: "shm"})
	check(err)
	defer ep.Close()
	ep.Space("solver").PostRecv(fabric.Match{Tag: 7}, make([]byte, 64))

	var text strings.Builder
	check(ep.Dump(&text))
	_, pending, _ := strings.Cut(text.String(), "\n") // the first line names the endpoint
	fmt.Print(pending)
	// Output: receive, any peer, space "solver", tag 7, 64 bytes: waits for a matching message
}
