package fabrictest

import (
	"log/slog"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A remotePort is a Port in the far process. Its callbacks reach the testPort in the
// near process before the call that made them returns, so the same checks apply.
type remotePort struct {
	handle[*servedPort]
	host *testPort
}

func (p remotePort) Traits() provider.Traits  { return portTraits(p) }
func (p remotePort) Rails() []provider.Rail   { return portRails(p) }
func (p remotePort) Arm() (fd int, idle bool) { return portArm(p) }
func (p remotePort) Close() error             { return portClose(p) }

// Poll lets frames come in batches, unless the rule acts from inside Frame.
func (p remotePort) Poll(thorough bool) bool {
	acts := slices.ContainsFunc(p.host.conns, func(c *testConn) bool { return c.onFrame != nil })
	return portPoll(p, thorough, !acts)
}

func (p remotePort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	return portDial(p, local, remote, store(p.t, sink.(*testConn)))
}

// A servedPort is the Host of that Port, in the far process.
type servedPort struct {
	*waker
	landingTracker
	port provider.Port
	host handle[*testPort]

	batch    []frame // not yet forwarded, since a call for each frame is slow
	batching bool
}

// callback starts each call from the Port, and keeps those calls in order.
func (p *servedPort) callback() {
	p.expireLanding()
	if batch := p.batch; len(batch) > 0 {
		p.batch = nil
		sinkFrames(p.host, batch)
	}
}

func (p *servedPort) Accept(conn provider.Conn) provider.Sink {
	p.callback()
	c := p.newConn()
	c.conn = conn
	c.sink = hostAccept(p.host, remoteConn{store(p.host.t, c)})
	return c
}

func (p *servedPort) RailsChanged() {
	p.callback()
	hostRailsChanged(p.host)
}

var (
	openRemotePort = remote(func(far process, host handle[*testPort], w handle[*waker], id provider.ID, rails []string) (_ handle[*servedPort], err error) {
		t, p := far.t, &servedPort{waker: w.local(), host: host}
		p.port, err = t.provider.Open(p, provider.Options{Node: t.node, Endpoint: id, Log: slog.New(slog.DiscardHandler), Rails: rails})
		return store(t, p), err
	})
	portTraits = remote(func(p remotePort) provider.Traits { return p.local().port.Traits() })
	portRails  = remote(func(p remotePort) []provider.Rail { return p.local().port.Rails() })
	portArm    = remote(func(p remotePort) (int, bool) { return p.local().port.Arm() })
	portClose  = remote(func(p remotePort) error { return p.local().port.Close() })
	portPoll   = remote(func(h remotePort, thorough, batching bool) bool {
		p := h.local()
		p.batching = batching
		busy := p.port.Poll(thorough)
		p.batching = false
		p.callback()
		return busy
	})
	portDial = remote(func(p remotePort, from, to provider.Rail, sink handle[*testConn]) (_ remoteConn, err error) {
		c := p.local().newConn()
		c.sink = sink
		c.conn, err = c.port.port.Dial(from, to, c)
		return remoteConn{store(p.t, c)}, err
	})

	hostRailsChanged = remote(func(h handle[*testPort]) { h.local().RailsChanged() })
	hostAccept       = remote(func(h handle[*testPort], c remoteConn) handle[*testConn] {
		c.bind(h.local().t) // so that a failure names the port's subtest
		return store(h.t, h.local().Accept(c).(*testConn))
	})
)
