package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	messageSize = 1 << 20
	// window is the number of messages in flight, which keeps every rail busy.
	window = 8
	tag    = fabric.Tag(1)
)

// noise is the same on both sides, and each message is a different part of it.
var noise = func() []byte {
	noise := make([]byte, 2*messageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	return noise
}()

func message(n int) []byte { return noise[n%messageSize:][:messageSize] }

// send streams messages for the duration, and then an empty one.
func send(ctx context.Context, ep *fabric.Endpoint, file string, duration time.Duration, out io.Writer) error {
	addr, err := lookUp(file)
	if err != nil {
		return err
	}
	peer, err := ep.Connect(ctx, addr)
	if err != nil {
		return err
	}
	defer monitor(ctx, ep, peer, out)()

	var pending []fabric.Request
	for n, start := 0, time.Now(); time.Since(start) < duration; n++ {
		pending = append(pending, peer.PostSend(tag, message(n)))
		if len(pending) == window {
			if _, err := pending[0].Wait(ctx); err != nil {
				return err
			}
			pending = pending[1:]
		}
	}
	for _, request := range pending {
		if _, err := request.Wait(ctx); err != nil {
			return err
		}
	}
	return peer.Send(ctx, tag, nil)
}

// receive checks every byte of every message, up to the empty one.
func receive(ctx context.Context, ep *fabric.Endpoint, file string, out io.Writer) error {
	if err := publish(ep.Addr(), file); err != nil {
		return err
	}
	peer, err := ep.Accept(ctx)
	if err := errors.Join(err, os.Remove(file)); err != nil {
		return err
	}

	var buffers [window][]byte
	var pending [window]fabric.Request
	for i := range window {
		buffers[i] = make([]byte, messageSize)
		pending[i] = peer.PostRecv(tag, buffers[i])
	}
	for n := 0; ; n++ {
		i := n % window
		status, err := pending[i].Wait(ctx)
		switch {
		case err != nil:
			return err
		case status.Len == 0:
			_, err := fmt.Fprintf(out, "received %d messages of 1 MiB: each once, in order and intact\n", n)
			return err
		case !bytes.Equal(buffers[i][:status.Len], message(n)):
			return fmt.Errorf("message %d is not what was sent", n)
		}
		pending[i] = peer.PostRecv(tag, buffers[i])
	}
}
