// Pingpong starts a copy of itself, and the two pass a message back and forth.
//
//	go run ./examples/pingpong
//	FI_PROVIDER=tcp go run ./examples/pingpong
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	tagPing fabric.Tag = iota
	tagPong
)

func main() {
	isPong := flag.Bool("pong", false, "answer the process whose address is on standard input")
	flag.Parse()
	play := ping
	if *isPong {
		play = pong
	}

	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	err = errors.Join(play(ctx, endpoint), endpoint.Close())
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func ping(ctx context.Context, endpoint *fabric.Endpoint) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, "-pong")
	// The token is the right to connect, so it stays off the command line.
	child.Stdin = strings.NewReader(endpoint.Addr().Token())
	child.Stderr = os.Stderr
	if err := child.Start(); err != nil {
		return err
	}

	peer, err := endpoint.Accept(ctx)
	if err != nil {
		return err
	}
	reply := make([]byte, 64)
	for i := 1; i <= 3; i++ {
		if err := peer.Send(ctx, tagPing, fmt.Appendf(nil, "ping %d", i)); err != nil {
			return err
		}
		status, err := peer.Recv(ctx, tagPong, reply)
		if err != nil {
			return err
		}
		fmt.Printf("%s over %s\n", reply[:status.Len], peer.Paths()[0].Provider)
	}
	return errors.Join(peer.Close(), child.Wait())
}

func pong(ctx context.Context, endpoint *fabric.Endpoint) error {
	token, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	addr, err := fabric.ParseAddr(string(token))
	if err != nil {
		return err
	}
	peer, err := endpoint.Connect(ctx, addr)
	if err != nil {
		return err
	}
	buf := make([]byte, 64)
	for {
		status, err := peer.Recv(ctx, tagPing, buf)
		if errors.Is(err, fabric.ErrPeerClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := peer.Send(ctx, tagPong, fmt.Appendf(nil, "pong to %q", buf[:status.Len])); err != nil {
			return err
		}
	}
}
