package failover

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/multirail"
)

func (s *Paths) lose(summary string, details error) {
	s.owner.End(errs.Lost(fmt.Errorf("%s: %w", summary, details)))
}

// exited ends a peer that has certainly ended its side.
func (s *Paths) exited(evidence error) {
	if s.Leaving {
		s.owner.End(errs.ErrClosed) // as we asked it to
	} else {
		s.owner.End(errs.Lost(evidence))
	}
}

// noteFailure weighs the failure of a route that is known to lead to the peer.
func (s *Paths) noteFailure(err error) {
	if !errors.Is(err, provider.ErrGone) {
		return
	}
	s.monitor.watchdog.Gone(s.task.Now())
	if s.Leaving && len(s.Conns) == 0 {
		s.owner.End(errs.ErrClosed)
	}
}

// routeErrors says what happened on each route.
func (s *Paths) routeErrors() error {
	const most = 16
	k := &s.Connector
	var reasons errs.List
	for _, route := range k.plan.Routes() {
		err := route.Err
		onRoute := func(c *Conn) bool { return c.route == route }
		switch i := slices.IndexFunc(s.Conns, onRoute); {
		case i >= 0:
			err = s.Conns[i].whyStuck()
		case err == nil && slices.ContainsFunc(k.pending, onRoute):
			err = errors.New("no answer")
		}
		if k.plan.Repeats(route) {
			continue
		}
		if err != nil && (k.leadsToPeer(route) || !k.connected) && len(reasons) < most {
			reasons = append(reasons, fmt.Errorf("%s: %w", route, err))
		}
	}
	if len(reasons) == 0 {
		return k.noRouteError()
	}
	hides := func(r *multirail.Route) bool {
		return r.Proven() && (r.Between == multirail.Proxy || errors.Is(r.Err, errMiddleboxEnded))
	}
	if !s.monitor.watchdog.SeemsGone() && slices.ContainsFunc(k.plan.Routes(), hides) {
		reasons = append(reasons, errHidden)
	}
	return reasons
}

// unreachable is routeErrors for a peer that has never answered, with what its addresses suggest.
func (k *Connector) unreachable() error {
	s := k.paths
	var theirs, shared []netip.Addr
	for _, rail := range k.Addr.RailsOf(address.TCP) {
		if ip := rail.Subnet.Addr(); rail.Scope == provider.Network && deviceAt(s.host.Addr.Rails, ip) != "" {
			shared = append(shared, ip)
		} else if rail.Scope == provider.Network {
			theirs = append(theirs, ip)
		}
	}
	ourFamily := func(ip netip.Addr) bool {
		return slices.ContainsFunc(s.host.Addr.RailsOf(address.TCP), func(r provider.Rail) bool {
			return r.Scope == provider.Network && r.Subnet.Addr().Is4() == ip.Is4()
		})
	}
	const checkListen = "check FI_TCP_IFACE, WEFT_RAILS, and that WEFT_LISTEN does not name a loopback address, as a host's own name often does"
	const mend = "choose its ports with FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE, open or forward them, and give it WEFT_ADVERTISE if they are at another address"
	switch {
	case k.Addr.Node == s.host.Addr.Node:
		return s.routeErrors()
	case onlyLoopback(k.Addr):
		return fmt.Errorf("%w; it is on another host, and listens only on loopback: %s", s.routeErrors(), checkListen)
	case onlyLoopback(s.host.Addr):
		return fmt.Errorf("%w; it is on another host, and this endpoint uses only loopback: %s", s.routeErrors(), checkListen)
	case len(theirs)+len(shared) == 0:
		return s.routeErrors()
	case len(theirs) == 0:
		return fmt.Errorf("its addresses %v are this host's too, so it is behind a NAT, as in a container: %s", shared, mend)
	case !slices.ContainsFunc(theirs, ourFamily):
		return fmt.Errorf("%w; one host has only IPv4 and the other only IPv6: give them a family in common", s.routeErrors())
	}
	return fmt.Errorf("%w; if it is running, a firewall or NAT is in the way: %s", s.routeErrors(), mend)
}

func onlyLoopback(a address.Address) bool {
	rails := a.RailsOf(address.TCP)
	return len(rails) > 0 && !slices.ContainsFunc(rails, func(r provider.Rail) bool { return r.Scope != provider.Loopback })
}

// WhyNoPath says what any traffic must wait for, or is empty while a connection works.
func (s *Paths) WhyNoPath() string {
	const most = 4
	if s.anyWorking {
		return ""
	}
	var failures []string
	for _, route := range s.Connector.plan.Routes() {
		if route.Err != nil && !s.Connector.plan.Repeats(route) && len(failures) < most {
			failures = append(failures, fmt.Sprintf("%s: %v", route, route.Err))
		}
	}
	lack := "a working path"
	if !s.Connector.connected {
		lack = "the peer to answer our call"
	}
	if len(failures) == 0 {
		return lack
	}
	return lack + " (" + strings.Join(failures, "; ") + ")"
}

// LastUsed names the path that last carried sequenced frames, if any did.
func (s *Paths) LastUsed() string {
	if s.lastRoute == nil {
		return ""
	}
	return s.lastRoute.String()
}
