// Calls shows request and reply with deadlines. A request's tag names the call, and its data is
// the time that the server should take. Replies that come after their deadline are discarded, so
// they never fill the client's budget.
//
//	go run ./examples/calls
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// serve answers each request with a header and its own payload, until the endpoint closes.
func serve(ctx context.Context, server *fabric.Endpoint) {
	for {
		payload := make([]byte, 1024)
		request, err := server.Recv(ctx, fabric.Match{Ignore: ^fabric.Tag(0)}, payload)
		if err != nil {
			return
		}
		go func() {
			time.Sleep(time.Duration(request.Data))
			// The client may have left, which is no failure of the server's.
			_, _ = server.Space("replies").Expendable().
				PostSendv(request.From, fabric.Envelope{Tag: request.Tag}, []byte("echo"), payload[:request.Len]).Wait(ctx)
		}()
	}
}

type client struct {
	server  *fabric.Peer
	replies fabric.Space
	calls   atomic.Uint64
}

func (c *client) call(ctx context.Context, payload []byte, work time.Duration) ([]byte, error) {
	tag := fabric.Tag(c.calls.Add(1))
	header, body := make([]byte, len("echo")), make([]byte, len(payload))
	// The receive is posted first, or the reply could be discarded.
	reply := c.replies.PostRecvv(fabric.Match{From: c.server, Tag: tag}, header, body)
	_, errSend := c.server.PostSendv(fabric.Envelope{Tag: tag, Data: uint64(work)}, payload).Wait(ctx)
	if errSend != nil {
		reply.Cancel()
	}
	_, err := reply.Wait(ctx)
	return body, errors.Join(errSend, err)
}

func run(ctx context.Context, out io.Writer) (err error) {
	var endpoints [2]*fabric.Endpoint
	for i := range endpoints {
		if endpoints[i], err = fabric.Open(fabric.Config{}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, endpoints[i].Close()) }()
	}
	server, own := endpoints[0], endpoints[1]
	go serve(ctx, server)

	c := &client{replies: own.Space("replies")}
	if c.server, err = own.Connect(ctx, server.Addr()); err != nil {
		return err
	}
	defer c.replies.Discard(fabric.Match{Ignore: ^fabric.Tag(0)}).Cancel()

	const slow = 500 * time.Millisecond
	var late atomic.Int32
	var calls sync.WaitGroup
	for range 1000 {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, slow/10)
			defer cancel()
			if _, err := c.call(ctx, make([]byte, 1024), slow); errors.Is(err, context.DeadlineExceeded) {
				late.Add(1)
			}
		})
	}
	calls.Wait()
	body, err := c.call(ctx, []byte("hello"), 2*slow)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d calls timed out, the next got %q, and %d replies are left over\n", late.Load(), body, own.Stats().Unmatched.Messages)
	return err
}
