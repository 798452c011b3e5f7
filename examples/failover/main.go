// Failover streams verified messages between two hosts, and shows what each rail
// carries. Pull a cable while it runs: nothing in this program handles that.
//
//	host-b$ failover receive /shared/address
//	host-a$ failover send /shared/address 30s
//
// The file hands the receiver's address to the sender. To watch it on one
// machine, with a rail cut and restored, run make demo-failover.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "failover:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var side func(*fabric.Endpoint) error
	switch {
	case len(args) == 2 && args[0] == "receive":
		side = func(ep *fabric.Endpoint) error { return receive(ctx, ep, args[1], out) }
	case len(args) == 3 && args[0] == "send":
		duration, err := time.ParseDuration(args[2])
		if err != nil {
			return err
		}
		side = func(ep *fabric.Endpoint) error { return send(ctx, ep, args[1], duration, out) }
	default:
		return errors.New("usage: failover receive FILE | failover send FILE DURATION")
	}

	ep, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	return errors.Join(side(ep), ep.Close())
}

// publish writes the address where only this user can read it, since it is the
// right to connect. Renaming keeps a reader from seeing half of it.
func publish(addr fabric.Addr, file string) error {
	if err := os.WriteFile(file+".new", []byte(addr.Token()), 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// lookUp waits a while for the receiver to publish its address.
func lookUp(file string) (fabric.Addr, error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		token, err := os.ReadFile(file)
		if err == nil {
			return fabric.ParseAddr(string(token))
		}
		if !errors.Is(err, os.ErrNotExist) || time.Now().After(deadline) {
			return fabric.Addr{}, err
		}
	}
}
