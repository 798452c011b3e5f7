package fabrictest

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A faultyProvider opens ports that obey a network.
type faultyProvider struct {
	provider.Provider
	network       network
	allowLossless bool
}

func (f faultyProvider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	port := &faultyPort{network: f.network, host: host}
	inner, err := f.Provider.Open(faultyHost{port}, options)
	if err != nil {
		return nil, err
	}
	if inner.Traits().Lossless && !f.allowLossless {
		return nil, errors.Join(fmt.Errorf("%s is lossless, so it cannot have faults", f.Name()), inner.Close())
	}
	port.inner, port.number = inner, f.network.join(port.signal)
	port.refreshRails()

	if resolver, ok := inner.(provider.Resolver); ok {
		return struct {
			*faultyPort
			provider.Resolver
		}{port, resolver}, nil
	}
	return port, nil
}

type faultyPort struct {
	network network
	number  int // on the network
	host    provider.Host
	inner   provider.Port
	rails   []provider.Rail
	conns   []*faultyConn

	pending atomic.Bool // a rail or a connection needs attention
}

func (p *faultyPort) signal() {
	p.pending.Store(true)
	p.host.Wake()
}

func (p *faultyPort) Traits() provider.Traits {
	traits := p.inner.Traits()
	traits.AnyRoute = false // a connection with no local rail would escape that rail's faults
	return traits
}

func (p *faultyPort) Rails() []provider.Rail { return p.rails }

func (p *faultyPort) refreshRails() (changed bool) {
	rails := slices.Clone(p.inner.Rails())
	var devices []string
	for _, rail := range rails {
		devices = append(devices, rail.Device)
	}
	down := p.network.downAmong(devices)
	rails = slices.DeleteFunc(rails, func(r provider.Rail) bool { return slices.Contains(down, r.Device) })
	changed = !slices.Equal(rails, p.rails)
	p.rails = rails
	return changed
}

func (p *faultyPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	link, err := p.network.newLink(p.number, local.Device, remote.Device)
	if err != nil {
		return nil, err
	}
	c := &faultyConn{port: p, link: linkEnd{p.number, link}, sink: sink}
	p.conns = append(p.conns, c)
	// Even a refusal must wait for Poll, since a silent rail would not carry it.
	c.inner, c.ended = p.inner.Dial(local, remote, faultySink{c})
	if c.ended != nil {
		c.inner = nil
		p.signal()
	}
	return c.withOptional(), nil
}

func (p *faultyPort) Poll(thorough bool) (busy bool) {
	busy = p.inner.Poll(thorough)
	if !p.pending.Swap(false) {
		return busy
	}
	if p.refreshRails() {
		p.host.RailsChanged()
	}
	for _, c := range p.conns {
		c.poll()
	}
	p.conns = slices.DeleteFunc(p.conns, func(c *faultyConn) bool { return c.closed && len(c.failedReads) == 0 })
	return true
}

func (p *faultyPort) Arm() (fd int, idle bool) {
	fd, idle = p.inner.Arm()
	return fd, idle && !p.pending.Load()
}

func (p *faultyPort) Close() error {
	for _, c := range p.conns {
		c.hangUp() // those that sent no hello are unknown to the engine
	}
	p.network.leave(p.number)
	return p.inner.Close()
}

// faultyHost stands between the wrapped port and the engine.
type faultyHost struct{ port *faultyPort }

// Accept keeps the connection from the engine until its hello arrives.
func (h faultyHost) Accept(inner provider.Conn) provider.Sink {
	c := &faultyConn{port: h.port, inner: inner}
	h.port.conns = append(h.port.conns, c)
	return faultySink{c}
}

func (h faultyHost) RailsChanged() { h.port.pending.Store(true) }

func (h faultyHost) Wake() { h.port.host.Wake() }
