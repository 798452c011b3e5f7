package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const redialInterval = 100 * time.Millisecond

func acceptAtPort(ctx context.Context, endpoint *fabric.Endpoint, at string, wait time.Duration) (*fabric.Peer, error) {
	defer showStatus("waiting for the other side to connect to " + at)()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	peer, err := endpoint.Accept(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("nobody connected to %q within %v; give the other side --connect and the same WEFT_KEY, or raise --wait", at, wait)
	}
	return peer, err
}

// connectToPort does not take a refusal as final, since either side may start first.
func connectToPort(ctx context.Context, endpoint *fabric.Endpoint, at string, wait time.Duration) (*fabric.Peer, error) {
	addr, err := fabric.ParseAddr(at)
	if err != nil {
		return nil, fmt.Errorf("--connect: %w", err)
	}
	defer showStatus("waiting for the other side to listen at " + at)()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for ; ; time.Sleep(redialInterval) {
		peer, err := endpoint.Connect(ctx, addr)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return nil, fmt.Errorf("nobody answered at %q within %v; start the other side with --listen, or raise --wait", at, wait)
		case !errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrAuth) || errors.Is(err, fabric.ErrProtocol):
			return peer, err
		}
	}
}
