package multirail

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// pair lists the routes that a medium might have.
func pair(m Medium, sameNode bool) []*Route {
	var network, onHost []*Route
	for _, local := range m.Local {
		for _, remote := range m.Remote {
			if local.Scope != remote.Scope || local.Subnet.Addr().BitLen() != remote.Subnet.Addr().BitLen() {
				continue
			}
			r := &Route{Provider: m.Provider, Traits: m.Traits, Local: local, Remote: remote, hint: hintFor(local, remote)}
			switch {
			case local.Scope == provider.Network && !m.ours(remote):
				network = append(network, r)
			case local.Scope == provider.Loopback, local.Scope == provider.Node && sameNode:
				onHost = append(onHost, r)
			}
		}
	}
	demoteCrossings(network)
	if sameNode || len(network) == 0 {
		return append(onHost, network...)
	}
	return network
}

func hintFor(local, remote provider.Rail) hint {
	switch {
	case local.Scope != provider.Network:
		return sameHost
	case local.Subnet.Contains(remote.Subnet.Addr()) || remote.Subnet.Contains(local.Subnet.Addr()):
		return sameSubnet
	}
	return routed
}

// ours reports whether a dial to the remote rail's address would stay on this
// host, as with the container bridge that every host has at 172.17.0.1.
// RDMA has no loopback rail: processes on one host meet on the NIC itself.
func (m Medium) ours(remote provider.Rail) bool {
	return m.Traits.Class != provider.RDMA && remote.Subnet.IsValid() && slices.ContainsFunc(m.Local, func(local provider.Rail) bool {
		return local.Subnet.Addr() == remote.Subnet.Addr()
	})
}

// remoteHost reports whether the peer has a network rail on another host.
func (m Medium) remoteHost() bool {
	return slices.ContainsFunc(m.Remote, func(remote provider.Rail) bool {
		return remote.Scope == provider.Network && !m.ours(remote)
	})
}

// demoteCrossings marks routed pairs in which a device has a partner on its own
// subnet. Linux answers for any of its addresses on any link, so such a pair
// often connects, but over a wire that another route already uses.
func demoteCrossings(routes []*Route) {
	for _, r := range routes {
		partnered := func(other *Route) bool {
			return other.hint == sameSubnet && (r.sharesLocal(other) || r.sharesRemote(other))
		}
		if r.hint == routed && slices.ContainsFunc(routes, partnered) {
			r.hint = lastResort
		}
	}
}
