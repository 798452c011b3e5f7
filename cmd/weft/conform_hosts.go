package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricnet"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/launch/launcher"
)

// Two hosts talk over a control endpoint, whose handshake refuses whoever lacks the
// file or the key. The client opens a control stream, reads the server's capabilities
// from it, and writes a step for each suite and one for the report.
// Each suite has a stream of its own.
const (
	controlService  = "weft/conform"
	suiteService    = "weft/conform/suite"
	controlVersion  = 2
	maxControlBytes = 64 << 20 // with room for every goroutine's stack in a failure
)

// A conformStep names the next provider to serve, or else carries the final report.
type conformStep struct {
	Serve  string         `json:"serve,omitempty"`
	Report *conformReport `json:"report,omitempty"`
}

func (c *conformCommand) withOtherHost(ctx context.Context, wellKnown string, providers []provider.Provider, caps capabilities, out io.Writer) (conformReport, error) {
	endpoint, err := fabric.Open(fabric.Config{Provider: "tcp", Listen: cmp.Or(c.config().Listen, wellKnown)})
	if err != nil {
		return conformReport{}, fmt.Errorf("the two sides meet over tcp: %w", err)
	}
	defer launcher.CloseWithin(endpoint, exitGrace)
	if c.listen != "" {
		return c.runServer(ctx, endpoint, providers, caps, out)
	}
	return c.runClient(ctx, endpoint, providers, caps, out)
}

// runClient runs the rules, on the side that has --connect.
func (c *conformCommand) runClient(ctx context.Context, endpoint *fabric.Endpoint, providers []provider.Provider, caps capabilities, out io.Writer) (report conformReport, err error) {
	peer, err := c.findPeer(ctx, endpoint)
	if err != nil {
		return report, err
	}
	dial := func(service string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, c.wait)
		defer cancel()
		return fabricnet.Dial(ctx, endpoint, peer.Addr(), service)
	}
	var theirs capabilities
	control, err := dial(controlService)
	if err == nil {
		defer control.Close()
		err = errors.Join(control.SetReadDeadline(time.Now().Add(c.wait)), json.NewDecoder(io.LimitReader(control, maxControlBytes)).Decode(&theirs))
	}
	switch {
	case err != nil:
		return report, fmt.Errorf("the other side does not answer as weft conform --listen: %w", err)
	case theirs.Version != controlVersion:
		return report, errors.New("the other side has another version of weft conform; run the same Weft on both")
	}
	caps.intersect(theirs)

	steps := json.NewEncoder(control)
	report, err = c.checkAll(providers, caps, out, func(name string) (far farProcess, err error) {
		err = steps.Encode(conformStep{Serve: name})
		if err == nil {
			far.conn, err = dial(suiteService)
		}
		far.wait = func() error { return nil }
		return far, err
	})
	if err == nil {
		_ = steps.Encode(conformStep{Report: &report}) // the report stands, even if the other side has gone
	}
	return report, err
}

// runServer is the far process of each suite, and then shows the other side's report.
func (c *conformCommand) runServer(ctx context.Context, endpoint *fabric.Endpoint, providers []provider.Provider, caps capabilities, out io.Writer) (report conformReport, err error) {
	controls, err := fabricnet.Listen(endpoint, controlService)
	if err != nil {
		return report, err
	}
	suites, err := fabricnet.Listen(endpoint, suiteService)
	if err != nil {
		return report, err
	}
	peer, err := c.findPeer(ctx, endpoint)
	if err != nil {
		return report, err
	}
	control, err := acceptStream(controls, peer, c.wait)
	if err != nil {
		return report, err
	}
	defer control.Close()
	if err := json.NewEncoder(control).Encode(caps); err != nil {
		return report, err
	}
	for steps := json.NewDecoder(io.LimitReader(control, maxControlBytes)); ; {
		var step conformStep
		if err := steps.Decode(&step); err != nil {
			return report, fmt.Errorf("the other side left before it had a verdict: %w", err)
		}
		if step.Report != nil {
			for _, entry := range step.Report.Providers {
				err = errors.Join(err, c.show(out, entry))
			}
			return *step.Report, err
		}
		conn, err := acceptStream(suites, peer, c.wait)
		if err != nil {
			return report, err
		}
		done := showStatus(fmt.Sprintf("checking %q for the other side", step.Serve))
		err = serveConformance(providers, step.Serve, conn)
		done()
		if err != nil {
			return report, err
		}
	}
}

// acceptStream closes the listener if it has to give up.
func acceptStream(listener net.Listener, from *fabric.Peer, wait time.Duration) (net.Conn, error) {
	accepted := make(chan struct{})
	defer close(accepted)
	go func() {
		select {
		case <-accepted:
			return
		case <-from.Done():
		case <-time.After(wait):
		}
		_ = listener.Close() // Accept reports that
	}()
	conn, err := listener.Accept()
	if err != nil {
		return nil, errors.Join(errors.New("the other side does not go on as weft conform --connect"), from.Err())
	}
	return conn, nil
}
