package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/fabric"
)

const redialInterval = 100 * time.Millisecond

// A rendezvous holds the flags by which a command finds its other side, on another host.
type rendezvous struct {
	listen, connect string
	wait            time.Duration
}

func (m *rendezvous) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&m.listen, "listen", "", "wait for the other side at a `FILE` or [HOST]:PORT")
	flags.StringVar(&m.connect, "connect", "", "find the other side at a `FILE` or HOST:PORT")
	flags.DurationVar(&m.wait, "wait", 2*time.Minute, "wait this `TIME` for the other side")
}

func (m *rendezvous) check(flags *pflag.FlagSet) error {
	switch {
	case flags.Changed("listen") && flags.Changed("connect"):
		return errors.New("give --listen to one side and --connect to the other, not both to one")
	case flags.Changed("listen") && m.listen == "", flags.Changed("connect") && m.connect == "":
		return errors.New("--listen and --connect need the name of a file, or a HOST:PORT")
	case (isHostPort(m.listen) || isHostPort(m.connect)) && os.Getenv("WEFT_KEY")+os.Getenv("FI_WEFT_KEY") == "":
		return errors.New("a HOST:PORT needs a secret: set WEFT_KEY to the same on both sides, or name a file")
	case m.wait <= 0:
		return errors.New("--wait must be above zero")
	}
	return nil
}

func (m *rendezvous) hasOtherSide() bool { return m.listen != "" || m.connect != "" }

// config is for the endpoint that will connect to the other side.
func (m *rendezvous) config() (config fabric.Config) {
	if isHostPort(m.listen) {
		config.Listen = m.listen
	}
	return config
}

func (m *rendezvous) findPeer(ctx context.Context, endpoint *fabric.Endpoint) (*fabric.Peer, error) {
	switch {
	case isHostPort(m.listen):
		return accept(ctx, endpoint, m.listen, m.wait)
	case isHostPort(m.connect):
		return connectToPort(ctx, endpoint, m.connect, m.wait)
	case m.listen != "":
		return acceptThroughFile(ctx, endpoint, m.listen, m.wait)
	}
	return connectThroughFile(ctx, endpoint, m.connect, m.wait)
}

// accept waits for the other side, which finds this one at a file or a port.
func accept(ctx context.Context, endpoint *fabric.Endpoint, at string, wait time.Duration) (*fabric.Peer, error) {
	defer showStatus("waiting for the other side to connect to " + at)()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	peer, err := endpoint.Accept(ctx)
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return peer, err
	case isHostPort(at):
		return nil, fmt.Errorf("nobody connected to %q within %v; give the other side --connect and the same WEFT_KEY, or raise --wait", at, wait)
	}
	return nil, fmt.Errorf("nobody connected within %v; give the other side --connect %q, or raise --wait", wait, at)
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
	last := errors.New("no answer")
	for ; ; time.Sleep(redialInterval) {
		peer, err := endpoint.Connect(ctx, addr)
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			return nil, fmt.Errorf("nobody answered at %q within %v (%w); start the other side with --listen, or raise --wait", at, wait, last)
		case !errors.Is(err, fabric.ErrPeerLost) || errors.Is(err, fabric.ErrAuth) || errors.Is(err, fabric.ErrProtocol):
			return peer, err
		}
		last = err
	}
}

// isHostPort tells an address from the name of a file. ./a:1 is a file.
func isHostPort(text string) bool {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 64)
	}
	return err == nil && !strings.Contains(text, "/")
}
