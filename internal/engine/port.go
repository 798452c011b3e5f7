package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
)

// ErrNotSealed is why an endpoint goes without RDMA.
var ErrNotSealed = errors.New("RDMA cannot be sealed, and WEFT_ENCRYPT is require: use tcp, or change that setting")

// A poller is the part of a provider.Port that progress needs.
type poller interface {
	Poll(thorough bool) (busy bool)
	Arm() (fd int, idle bool)
}

// ports are what an endpoint polls.
type ports struct {
	all          []poller
	used         []poller         // those that have had a connection, and so are worth a quick poll
	usedPorts    []*failover.Port // the same, in a form that can be compared
	useNetwork   bool             // among those
	railsChanged bool
	self         *selfPort
}

func (ps *ports) use(port *failover.Port) {
	if port.Driver != nil && !slices.Contains(ps.usedPorts, port) {
		ps.usedPorts, ps.used = append(ps.usedPorts, port), append(ps.used, port.Driver)
		ps.useNetwork = ps.useNetwork || port.Traits.Class != provider.Memory
	}
}

// A portHost is the provider.Host of one port.
type portHost struct {
	e    *Endpoint
	port *failover.Port
}

func (h *portHost) Accept(driver provider.Conn) provider.Sink {
	return h.e.unproven.accept(h.port, driver)
}
func (h *portHost) RailsChanged() { h.e.ports.railsChanged = true }

// Wake does not need the lock.
func (h *portHost) Wake() { h.e.waiter.Wake() }

func (e *Endpoint) openPorts() error {
	var reasons errs.List
	for _, candidate := range e.config.Providers {
		err := e.openPort(candidate)
		if err == nil {
			continue
		}
		err = fmt.Errorf("%s: %w", candidate.Provider.Name(), err)
		if candidate.Required {
			return fmt.Errorf("%w: %w", errs.ErrNoProvider, err)
		}
		level := slog.LevelInfo
		if candidate.Named {
			level = slog.LevelWarn
		}
		candidate.Log.Log(context.Background(), level, "provider unavailable", "reason", err)
		reasons = append(reasons, err)
	}
	if len(e.host.Ports) == 0 {
		return fmt.Errorf("%w: %w", errs.ErrNoProvider, reasons)
	}
	return nil
}

func (e *Endpoint) openPort(c Candidate) error {
	addr := e.host.Addr
	port := &failover.Port{Name: c.Provider.Name(), Log: c.Log.With("endpoint", addr.String()), NoLookups: c.NoLookups}
	driver, err := c.Provider.Open(&portHost{e, port}, provider.Options{Node: addr.Node, Endpoint: addr.ID, Log: port.Log, Rails: e.config.Rails})
	if err != nil {
		return err
	}
	port.Driver, port.Traits = driver, driver.Traits()
	if port.Traits.Class == provider.RDMA && e.config.Encrypt == handshake.Require {
		return errors.Join(ErrNotSealed, driver.Close())
	}
	if port.Traits.MaxBody < provider.MinBody {
		return errors.Join(fmt.Errorf("its MaxBody is %d, and must be at least %d", port.Traits.MaxBody, provider.MinBody), driver.Close())
	}
	e.host.Ports, e.ports.all = append(e.host.Ports, port), append(e.ports.all, driver)
	return nil
}

func (e *Endpoint) closePorts() error {
	var failures []error
	for _, port := range e.host.Ports {
		if err := port.Driver.Close(); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", port.Name, err))
		}
	}
	e.host.Ports, e.ports = nil, ports{}
	return errors.Join(failures...)
}

// ListenAlso takes connections at one more port number, until stop is called or the endpoint closes.
func (e *Endpoint) ListenAlso(number uint16) (stop func(), err error) {
	e.lock()
	defer e.unlock()
	for _, port := range e.host.Ports {
		listener, ok := port.Driver.(provider.Listener)
		if !ok || e.closing {
			continue
		}
		unlisten, err := listener.ListenAlso(number)
		if err != nil {
			return nil, err
		}
		port.AlsoAt = append(port.AlsoAt, number)
		return sync.OnceFunc(func() {
			e.lock()
			defer e.unlock()
			if len(e.host.Ports) > 0 {
				unlisten()
				port.AlsoAt = slices.DeleteFunc(port.AlsoAt, func(n uint16) bool { return n == number })
			}
		}), nil
	}
	if e.closing {
		return nil, errs.ErrClosed
	}
	return nil, fmt.Errorf("%w: only tcp listens on a port: allow it in FI_PROVIDER", errs.ErrNoProvider)
}

// followRails reacts to links and addresses that have come or gone.
func (e *Endpoint) followRails() {
	e.ports.railsChanged = false
	old := e.host.Addr.Rails
	e.host.ReadRails()
	e.host.Log.Info("rails changed", "rails", address.Describe(e.host.Addr.Rails))
	for _, p := range slices.Clone(e.peers.list) {
		p.paths.Connector.LocalRailsChanged(old)
	}
}
