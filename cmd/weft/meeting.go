package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/fabric"
)

// A meeting is the flags by which a command finds its like on another host.
type meeting struct {
	listen, connect string
	wait            time.Duration
}

func (m *meeting) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&m.listen, "listen", "", "write an address to `FILE`, and wait for the other side")
	flags.StringVar(&m.connect, "connect", "", "read the other side's address from `FILE`")
	flags.DurationVar(&m.wait, "wait", 2*time.Minute, "wait this `TIME` for the other side")
}

func (m *meeting) check(flags *pflag.FlagSet) error {
	switch {
	case flags.Changed("listen") && flags.Changed("connect"):
		return errors.New("give --listen to one side and --connect to the other, not both to one")
	case flags.Changed("listen") && m.listen == "", flags.Changed("connect") && m.connect == "":
		return errors.New("--listen and --connect need the name of a file")
	case m.wait <= 0:
		return errors.New("--wait must be above zero")
	}
	return nil
}

func (m *meeting) wanted() bool { return m.listen != "" || m.connect != "" }

func (m *meeting) meet(ctx context.Context, endpoint *fabric.Endpoint) (*fabric.Peer, error) {
	if m.listen != "" {
		return acceptThroughFile(ctx, endpoint, m.listen, m.wait)
	}
	return connectThroughFile(ctx, endpoint, m.connect, m.wait)
}
