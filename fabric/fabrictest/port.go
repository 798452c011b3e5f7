package fabrictest

import (
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A port is a Port under its strictHost, in either process.
type port struct {
	hostHandle
	traits provider.Traits
	sleeps bool // it is polled only when the provider has said that there is work
}

type hostHandle = handle[*strictHost]

var (
	portOpen = remote(func(p process, node provider.ID, rails []string) (hostHandle, error) {
		host, err := openStrictHost(p.t, node, rails)
		return store(p.t, host), err
	})
	portTraits  = remote(func(h hostHandle) provider.Traits { return h.local().port.Traits() })
	portRails   = remote(func(h hostHandle) []provider.Rail { return h.local().port.Rails() })
	portDial    = remote(func(h hostHandle, from, to provider.Rail) sinkHandle { return store(h.t, h.local().dial(from, to)) })
	portBacklog = remote(func(h hostHandle) int { return len(h.local().backlog) })
	portAccept  = remote(func(h hostHandle) sinkHandle { return store(h.t, h.local().takeAccepted()) })
	portPoll    = remote(func(h hostHandle) bool { return h.local().poll(true) })
	portStep    = remote(func(h hostHandle, sleeps bool) bool { return h.local().step(sleeps) })
	portArm     = remote(func(h hostHandle) { h.local().arm() })
	portAsleep  = remote(func(h hostHandle) bool { return h.local().asleep })
	portWait    = remote(func(h hostHandle, limit time.Duration) bool { return h.local().wait(h.local().armedFD, limit) })
	portClose   = remote(func(h hostHandle) { h.local().close() })
)

func (p *port) rails() []provider.Rail            { return portRails(p.hostHandle) }
func (p *port) dial(from, to provider.Rail) *conn { return &conn{portDial(p.hostHandle, from, to), p} }
func (p *port) backlog() int                      { return portBacklog(p.hostHandle) }
func (p *port) accept() *conn                     { return &conn{portAccept(p.hostHandle), p} }
func (p *port) poll() (busy bool)                 { return portPoll(p.hostHandle) }
func (p *port) step() (busy bool)                 { return portStep(p.hostHandle, p.sleeps) }
func (p *port) arm()                              { portArm(p.hostHandle) }
func (p *port) close()                            { portClose(p.hostHandle) }

func (where process) tryOpenPort(node provider.ID, rails []string) (*port, error) {
	if where.remote() {
		where.t.crossed.Store(true)
	}
	host, err := portOpen(where, node, rails)
	if err != nil {
		return nil, err
	}
	p := &port{hostHandle: host, traits: portTraits(host)}
	where.t.cleanup(p.close)
	return p, nil
}

// openPort opens a port with Options.Rails set to rails.
func (where process) openPort(rails ...string) *port {
	p, err := where.tryOpenPort(where.t.node, rails)
	where.t.ok(err, "Open")
	return p
}

func (p *port) acceptAll() (accepted []*conn) {
	for range p.backlog() {
		accepted = append(accepted, p.accept())
	}
	return accepted
}

// openPorts opens a port in each process.
func (t *testCase) openPorts() (near, far *port) { return t.near().openPort(), t.far().openPort() }

// drive polls the ports until holds is true.
func (t *testCase) drive(what string, holds func() bool, ports ...*port) {
	for !holds() {
		t.inTime(what)
		busy := false
		for _, p := range ports {
			busy = p.step() || busy
		}
		switch {
		case busy:
		case ports[0].sleeps:
			awaitWake(10*time.Millisecond, ports...)
		default:
			time.Sleep(50 * time.Microsecond)
		}
	}
	t.exitIfDecided()
}

// pollBriefly polls for a moment, to give a forbidden event the chance to happen.
func (t *testCase) pollBriefly(ports ...*port) {
	turns := 0
	t.drive("a few polls", func() bool { turns++; return turns > 10 }, ports...)
}

// awaitWake waits for any of the ports to be woken, and says whether one was.
func awaitWake(limit time.Duration, ports ...*port) bool {
	// No one call can wait in two processes, so each port gets a share of the time.
	for _, share := range []time.Duration{0, limit / time.Duration(len(ports))} {
		for _, p := range ports {
			if portWait(p.hostHandle, share) {
				return true
			}
		}
	}
	return false
}

func (p *port) route(other *port) (local, remote provider.Rail) {
	return p.routeTo(other.process, other.rails())
}

// routeTo picks the pair of rails that is surest to work. Within a host, that is the
// same device on both sides, and the one that reaches least far. Between hosts it is
// one subnet, or else one name.
func (p *port) routeTo(there process, theirs []provider.Rail) (local, remote provider.Rail) {
	ours, twoHosts := p.rails(), p.t.twoHosts && there.Far != p.Far
	best := 0
	for _, from := range ours {
		for _, to := range theirs {
			if fit := railFit(from, to, twoHosts); fit > best {
				best, local, remote = fit, from, to
			}
		}
	}
	p.t.require(best > 0, "two ports have no rail in common: %+v and %+v", ours, theirs)
	return local, remote
}

// railFit is zero for rails that cannot pair.
func railFit(from, to provider.Rail, twoHosts bool) (fit int) {
	sameSubnet, sameName := from.Subnet.Masked() == to.Subnet.Masked(), from.Device == to.Device
	switch {
	case from.Scope != to.Scope || from.Subnet.Addr().BitLen() != to.Subnet.Addr().BitLen():
		return 0
	case !twoHosts && sameSubnet && sameName:
		return 1 + int(from.Scope)
	case !twoHosts || from.Scope != provider.Network:
		return 0
	case sameSubnet && sameName:
		return 4
	case sameSubnet:
		return 3
	case sameName:
		return 2
	}
	return 1
}
