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
)

// Two hosts talk over an endpoint of their own, whose handshake keeps out whoever
// lacks the file or the key. The side that connects opens an agenda stream, reads the
// other's offer from it, and writes a step for each suite and one for the report.
// Each suite has a stream of its own.
const (
	agendaService = "weft/conform"
	suiteService  = "weft/conform/suite"
	agendaVersion = 1
	maxAgenda     = 64 << 20 // with room for every goroutine's stack in a failure
)

// A conformStep names the next provider to serve, or else ends the agenda.
type conformStep struct {
	Serve  string         `json:"serve,omitempty"`
	Report *conformReport `json:"report,omitempty"`
}

func (c *conformCommand) withOtherHost(ctx context.Context, wellKnown string, providers []provider.Provider, offer conformOffer, out io.Writer) (conformReport, error) {
	endpoint, err := fabric.Open(fabric.Config{Provider: "tcp", Listen: cmp.Or(c.config().Listen, wellKnown)})
	if err != nil {
		return conformReport{}, fmt.Errorf("the two sides meet over tcp: %w", err)
	}
	defer closeWithin(endpoint, exitGrace)
	if c.listen != "" {
		return c.follow(ctx, endpoint, providers, offer, out)
	}
	return c.lead(ctx, endpoint, providers, offer, out)
}

// closeWithin does not wait out the peer timeout for a host that has fallen silent.
func closeWithin(endpoint *fabric.Endpoint, limit time.Duration) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = endpoint.Close() // the other side reports anything that it misses
	}()
	select {
	case <-closed:
	case <-time.After(limit):
	}
}

// lead runs the rules.
func (c *conformCommand) lead(ctx context.Context, endpoint *fabric.Endpoint, providers []provider.Provider, offer conformOffer, out io.Writer) (report conformReport, err error) {
	peer, err := c.meet(ctx, endpoint)
	if err != nil {
		return report, err
	}
	dial := func(service string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, c.wait)
		defer cancel()
		return fabricnet.Dial(ctx, endpoint, peer.Addr(), service)
	}
	var theirs conformOffer
	agenda, err := dial(agendaService)
	if err == nil {
		defer agenda.Close()
		err = errors.Join(agenda.SetReadDeadline(time.Now().Add(c.wait)), json.NewDecoder(io.LimitReader(agenda, maxAgenda)).Decode(&theirs))
	}
	switch {
	case err != nil:
		return report, fmt.Errorf("the other side does not answer as weft conform --listen: %w", err)
	case theirs.Version != agendaVersion:
		return report, errors.New("the other side has another version of weft conform; run the same Weft on both")
	}
	offer.narrow(theirs)

	steps := json.NewEncoder(agenda)
	report, err = c.checkAll(providers, offer, out, func(name string) (far farProcess, err error) {
		if err = steps.Encode(conformStep{Serve: name}); err == nil {
			far.conn, err = dial(suiteService)
		}
		far.wait = func() error { return nil }
		return far, err
	})
	if err == nil {
		_ = steps.Encode(conformStep{Report: &report}) // the verdict stands, even if the other side has gone
	}
	return report, err
}

// follow is the far process of each suite, and then shows the other side's report.
func (c *conformCommand) follow(ctx context.Context, endpoint *fabric.Endpoint, providers []provider.Provider, offer conformOffer, out io.Writer) (report conformReport, err error) {
	agendas, err := fabricnet.Listen(endpoint, agendaService)
	if err != nil {
		return report, err
	}
	suites, err := fabricnet.Listen(endpoint, suiteService)
	if err != nil {
		return report, err
	}
	peer, err := c.meet(ctx, endpoint)
	if err != nil {
		return report, err
	}
	agenda, err := acceptStream(agendas, peer, c.wait)
	if err != nil {
		return report, err
	}
	defer agenda.Close()
	if err := json.NewEncoder(agenda).Encode(offer); err != nil {
		return report, err
	}
	for steps := json.NewDecoder(io.LimitReader(agenda, maxAgenda)); ; {
		var step conformStep
		if err := steps.Decode(&step); err != nil {
			return report, fmt.Errorf("the other side left before it had a verdict: %w", err)
		}
		if step.Report != nil {
			for _, verdict := range step.Report.Providers {
				err = errors.Join(err, c.show(out, verdict))
			}
			return *step.Report, err
		}
		conn, err := acceptStream(suites, peer, c.wait)
		if err != nil {
			return report, err
		}
		done := announce(fmt.Sprintf("checking %q for the other side", step.Serve))
		err = serveConformance(providers, step.Serve, conn)
		if done(); err != nil {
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
