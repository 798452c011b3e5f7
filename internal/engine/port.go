package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/bufpool"
)

// A port is an open provider, and the Host that it reports to.
type port struct {
	provider.Port
	e      *Endpoint
	name   string
	traits provider.Traits
	rails  []provider.Rail
	log    *slog.Logger
	used   bool // it has had a connection
}

func (e *Endpoint) openPort(c Candidate) error {
	pt := &port{e: e, name: c.Provider.Name(), log: c.Log.With("endpoint", e.card.String())}
	opened, err := c.Provider.Open(pt, provider.Options{Node: e.card.Node, Endpoint: e.card.ID, Log: pt.log, Rails: e.config.Rails})
	if err != nil {
		return err
	}
	pt.Port, pt.traits = opened, opened.Traits()
	if pt.traits.MaxBody < provider.MinBody {
		return errors.Join(fmt.Errorf("its MaxBody is %d, and must be at least %d", pt.traits.MaxBody, provider.MinBody), opened.Close())
	}
	e.ports, e.polled = append(e.ports, pt), append(e.polled, opened)
	return nil
}

func (e *Endpoint) closePorts() error {
	var errs []error
	for _, pt := range e.ports {
		if err := pt.Close(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", pt.name, err))
		}
	}
	e.ports, e.polled, e.connected = nil, nil, nil
	return errors.Join(errs...)
}

// use has the port polled on every pass, now that it has a connection.
func (pt *port) use() {
	if !pt.used && pt.Port != nil {
		pt.used = true
		pt.e.connected = append(pt.e.connected, pt.Port)
	}
}

// Accept implements provider.Host.
func (pt *port) Accept(conn provider.Conn) provider.Sink { return pt.e.greetStranger(pt, conn) }

// RailsChanged implements provider.Host.
func (pt *port) RailsChanged() { pt.e.railsMoved = true }

// Wake implements provider.Host. It does not need the lock.
func (pt *port) Wake() { pt.e.waiter.Wake() }

// eagerLimit is the longest message that goes by this port with its bytes. On a
// path that can fail, it must also fit any other path that might take over.
func (pt *port) eagerLimit() int {
	limit := min(pt.traits.MaxBody, bufpool.MaxSize)
	if pt.traits.MaxEager > 0 {
		limit = min(limit, pt.traits.MaxEager)
	}
	if !pt.traits.Lossless {
		for _, other := range pt.e.ports {
			limit = min(limit, other.traits.MaxBody)
		}
	}
	return limit
}

// readRails brings the card up to date with the providers.
func (e *Endpoint) readRails() {
	var all []address.Rail
	for _, pt := range e.ports {
		for _, rail := range pt.Rails() {
			all = append(all, address.Rail{Provider: pt.name, Rail: rail})
		}
	}
	kept, left := address.Fit(all)
	if len(left) > 0 {
		e.log.Warn("some rails do not fit in an address; choose with WEFT_RAILS", "unused", describeRails(left))
	}
	e.card.Rails = kept
	e.generation++
	for _, pt := range e.ports {
		pt.rails = railsOf(pt.name, kept)
	}
}

// followRails reacts to links and addresses that have come or gone.
func (e *Endpoint) followRails() {
	e.railsMoved = false
	e.readRails()
	e.log.Info("rails changed", "rails", describeRails(e.card.Rails))
	for _, p := range slices.Clone(e.peerList) {
		p.localRailsMoved()
	}
}

func railsOf(name string, all []address.Rail) []provider.Rail {
	var rails []provider.Rail
	for _, rail := range all {
		if rail.Provider == name {
			rails = append(rails, rail.Rail)
		}
	}
	return rails
}

func describeRails(rails []address.Rail) []string {
	var names []string
	for _, rail := range rails {
		names = append(names, rail.Provider+":"+rail.Device)
	}
	return slices.Compact(names)
}
