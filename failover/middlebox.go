package failover

import (
	"errors"
	"net/netip"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/multirail"
)

// A peer is judged by what its host does: it acknowledges, hangs up or refuses. A NAT or a proxy
// does those things too, so each handshake finds out whether there is one.

// proxyPatience is how long nothing may come through a proxy, after a ping, before the connection counts as
// stuck. It is two heartbeats.
const proxyPatience = 2 * time.Second

var (
	errMiddleboxEnded = errors.New("a proxy or NAT in between refused or closed the connection")
	errProxySilent    = errors.New("nothing comes back through the proxy")
	errHidden         = errors.New("what is in between hides whether the peer has exited, is stopped, or is on a host that is down")
)

// Between compares a connection's ends with what the other side sees as its own and as ours. A
// NAT keeps the dialler's port where it can, and a proxy's own connection has another.
func (c *Conn) Between(dialled bool, theirs, oursThere netip.AddrPort) multirail.Middlebox {
	ours, theirsHere := c.Addrs()
	switch {
	case !theirs.IsValid() || !theirsHere.IsValid():
		return multirail.None
	case dialled && ours.Port() != oursThere.Port(), !dialled && theirs.Port() != theirsHere.Port():
		return multirail.Proxy
	case theirs.Addr().WithZone("") != theirsHere.Addr().WithZone("") || theirs.Port() != theirsHere.Port():
		return multirail.NAT
	}
	return multirail.None
}

// FindMiddlebox records the result of Between for a connection in its handshake.
func (c *Conn) FindMiddlebox(theirs, oursThere netip.AddrPort) {
	if c.flowOf == nil {
		c.route.Between = c.Between(c.setup.dialled, theirs, oursThere)
		c.proxied = c.route.Between == multirail.Proxy
	}
}

// doubtExit takes the sign of an exit out of an error, unless it came from the peer's own host.
func (c *Conn) doubtExit(err error) error {
	switch between := c.route.Between; {
	case !errors.Is(err, provider.ErrGone) || errors.Is(err, errs.ErrOtherEndpoint):
	case between == multirail.Proxy, between == multirail.NAT && c.stage == dialling:
		return errMiddleboxEnded
	}
	return err
}

// Heard records that something other than a sequenced frame has come from the peer's process.
func (c *Conn) Heard() { c.stream.paths.monitor.heardAt = c.stream.task.Now() }

// proxySilent stands in for the far kernel's acknowledgements, which a proxy gives in its place.
func (m *monitor) proxySilent(c *Conn) bool {
	if !c.proxied {
		return false
	}
	s := m.paths
	now := s.task.Now()
	// On a slow way, a ping can wait long behind bytes that are getting through.
	if received := s.stream.Received(); received != m.received {
		m.received, m.heardAt = received, now
	}
	return now-max(c.health.pingedAt, m.heardAt) >= max(min(proxyPatience, s.host.PeerTimeout/4), 8*c.RTT())
}

func (c *Conn) whyStuck() error {
	if c.route.Between == multirail.Proxy && c.stage != dialling {
		return errProxySilent
	}
	return errStuck
}
