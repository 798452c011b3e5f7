package fabrictest

import (
	"slices"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

type faultyPort struct {
	faulty *Faulty
	host   provider.Host
	inner  provider.Port
	index  int // in faulty.ports; it tells forward from backward
	rails  []provider.Rail
	conns  []*faultyConn

	pending atomic.Bool // a rail or a connection needs attention
	crashed atomic.Bool
}

func (p *faultyPort) signal() {
	p.pending.Store(true)
	p.host.Wake()
}

func (p *faultyPort) Traits() provider.Traits { return p.inner.Traits() }

func (p *faultyPort) Rails() []provider.Rail { return p.rails }

func (p *faultyPort) refreshRails() (changed bool) {
	rails := slices.Clone(p.inner.Rails())
	p.faulty.mu.Lock()
	rails = slices.DeleteFunc(rails, func(r provider.Rail) bool { return p.faulty.rail(r.Device).down })
	p.faulty.mu.Unlock()
	changed = !slices.Equal(rails, p.rails)
	p.rails = rails
	return changed
}

func (p *faultyPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	link, err := p.newLink(local.Device)
	if err != nil {
		return nil, err
	}
	c := &faultyConn{port: p, link: link, sink: sink}
	p.conns = append(p.conns, c)
	// Even a refusal must wait for Poll, since a silent rail would not carry it.
	if c.inner, c.ended = p.inner.Dial(local, remote, faultySink{c}); c.ended != nil {
		c.inner = nil
		p.signal()
	}
	return c.withAbilities(), nil
}

func (p *faultyPort) newLink(device string) (*link, error) {
	f := p.faulty
	f.mu.Lock()
	defer f.mu.Unlock()
	rail := f.rail(device)
	switch {
	case p.crashed.Load():
		return nil, errCrashed
	case rail.down:
		return nil, errLinkDown
	}
	f.lastLink++
	l := &link{id: f.lastLink, rail: rail, breaks: rail.breaks, dialler: p}
	f.dialling[l.id] = l
	return l, nil
}

// answerLink completes the link that a greeting names, if it is still wanted.
func (p *faultyPort) answerLink(id uint64) *link {
	f := p.faulty
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.dialling[id]
	if l == nil || p.crashed.Load() {
		return nil
	}
	delete(f.dialling, id)
	l.acceptor = p
	l.dialler.signal()
	return l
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
		c.hangUp() // those that never greeted us are unknown to the engine
	}
	p.faulty.mu.Lock()
	p.faulty.ports[p.index] = nil
	p.faulty.mu.Unlock()
	return p.inner.Close()
}

// faultyHost stands between the wrapped port and the engine.
type faultyHost struct{ port *faultyPort }

// Accept keeps the connection from the engine until it has greeted us.
func (h faultyHost) Accept(inner provider.Conn) provider.Sink {
	c := &faultyConn{port: h.port, inner: inner}
	h.port.conns = append(h.port.conns, c)
	return faultySink{c}
}

func (h faultyHost) RailsChanged() { h.port.pending.Store(true) }

func (h faultyHost) Wake() { h.port.host.Wake() }
