package main

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/fabric"
)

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
	case (isHostPort(m.listen) || isHostPort(m.connect)) && os.Getenv("WEFT_KEY") == "":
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
		return acceptAtPort(ctx, endpoint, m.listen, m.wait)
	case isHostPort(m.connect):
		return connectToPort(ctx, endpoint, m.connect, m.wait)
	case m.listen != "":
		return acceptThroughFile(ctx, endpoint, m.listen, m.wait)
	}
	return connectThroughFile(ctx, endpoint, m.connect, m.wait)
}

// isHostPort tells an address from the name of a file. ./a:1 is a file.
func isHostPort(text string) bool {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 64)
	}
	return err == nil && !strings.Contains(text, "/")
}
