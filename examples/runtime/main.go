// Runtime shows how a library of its own can be built on Weft: it keeps its
// traffic in its own matching space, and drives thousands of requests from one
// queue and one goroutine.
//
// Here 5,000 tasks each follow a number's Collatz sequence down to 1, asking a
// second endpoint for every step. Meanwhile the host program has a receive posted
// for any message at all, which sees none of that.
//
//	go run ./examples/runtime
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const name = "collatz"

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, 5000, os.Stdout)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, tasks int, out io.Writer) error {
	client, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	defer client.Close()
	server, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	defer server.Close()
	peer, err := client.Connect(ctx, server.Addr())
	if err != nil {
		return err
	}

	note := make([]byte, 64)
	anything := server.PostRecv(fabric.Match{Ignore: fabric.AnyTag}, note)

	serving, stopServing := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- serve(serving, NewRuntime(server, name)) }()
	err = ask(ctx, NewRuntime(client, name), peer, tasks, out)
	stopServing()
	if stopped := <-served; err != nil || !errors.Is(stopped, context.Canceled) {
		return errors.Join(err, stopped)
	}

	if err := peer.Send(ctx, 0, []byte("all done")); err != nil {
		return err
	}
	status, err := anything.Wait(ctx)
	if err == nil {
		fmt.Fprintf(out, "the host's first message: %q\n", note[:status.Len])
	}
	return err
}

// serve answers each number with the next, under the tag that it came with.
func serve(ctx context.Context, r *Runtime) error {
	for range 256 {
		buf := make([]byte, 8)
		var listen, answer Callback
		listen = func(fabric.Status) { r.Recv(fabric.Match{Ignore: fabric.AnyTag}, buf, answer) }
		answer = func(question fabric.Status) {
			n := binary.LittleEndian.Uint64(buf)
			if n%2 == 0 {
				n /= 2
			} else {
				n = 3*n + 1
			}
			binary.LittleEndian.PutUint64(buf, n)
			r.Send(question.From, question.Tag, buf, listen)
		}
		listen(fabric.Status{})
	}
	return r.Run(ctx)
}

// ask starts a task for each number up to tasks. Its number is its tag.
func ask(ctx context.Context, r *Runtime, server *fabric.Peer, tasks int, out io.Writer) error {
	var calls, longest, winner int
	for first := 2; first <= tasks; first++ {
		tag, steps := fabric.Tag(first), 0
		buf := binary.LittleEndian.AppendUint64(nil, uint64(first))
		var step, await Callback
		await = func(fabric.Status) { r.Recv(fabric.Match{From: server, Tag: tag}, buf, step) }
		step = func(fabric.Status) {
			if binary.LittleEndian.Uint64(buf) != 1 {
				steps, calls = steps+1, calls+1
				r.Send(server, tag, buf, await)
			} else if steps > longest {
				longest, winner = steps, first
			}
		}
		step(fabric.Status{})
	}
	fmt.Fprintf(out, "%d requests in one queue\n", r.Pending())
	if err := r.Run(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "after %d calls: %d has the longest sequence, of %d steps\n", calls, winner, longest)
	return nil
}
