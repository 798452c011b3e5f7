package multirail

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// pair lists the routes that a medium might have. Of its remote rails, the peer still has those offered.
func pair(m Medium, offered []provider.Rail, sameNode bool) []*Route {
	var network, onHost, indirect []*Route
	route := func(local, remote provider.Rail) *Route {
		return &Route{Provider: m.Provider, Traits: m.Traits, Local: local, Remote: remote, hint: hintFor(local, remote)}
	}
	locals, remotes := m.pairable(m.Local), m.pairable(m.Remote)
	for _, local := range locals {
		for _, remote := range remotes {
			switch {
			case local.Scope != remote.Scope || local.Subnet.Addr().BitLen() != remote.Subnet.Addr().BitLen():
			case local.Scope == provider.Network && !m.ours(remote) && !m.hasAddress(offered, local):
				network = append(network, route(local, remote))
			case local.Scope == provider.Loopback, local.Scope == provider.Node && sameNode:
				onHost = append(onHost, route(local, remote))
			}
		}
	}
	for _, remote := range m.Remote {
		at, _ := address.DecodeSocket(remote.Addr)
		switch forwarded := remote.Kind == provider.Forwarded && m.Provider == address.TCP; {
		case remote.Scope != provider.Network:
		case forwarded && (m.Traits.AnyRoute || at.Addr().IsLoopback()), m.Traits.AnyRoute && !m.ours(remote) && !needsZone(remote):
			indirect = append(indirect, route(provider.Rail{}, remote))
		case forwarded: // the user has chosen the devices
			for _, local := range locals {
				if local.Scope == provider.Network && local.Subnet.Addr().BitLen() == at.Addr().BitLen() {
					indirect = append(indirect, route(local, remote))
				}
			}
		}
	}
	demoteCrossings(network, offered)
	if !sameNode && len(network) > 0 {
		onHost = nil
	}
	return slices.Concat(onHost, network, indirect)
}

// pairable leaves out the rails that are better dialled by the system's routes.
func (m Medium) pairable(rails []provider.Rail) []provider.Rail {
	rails = slices.DeleteFunc(slices.Clone(rails), func(r provider.Rail) bool {
		return r.Kind == provider.Forwarded || r.Kind == provider.Unbound && m.Traits.AnyRoute
	})
	if m.Traits.AnyRoute {
		return rails[:min(len(rails), 1+provider.MaxRails)] // with loopback
	}
	return rails
}

func needsZone(rail provider.Rail) bool {
	return rail.Subnet.Addr().Is6() && rail.Subnet.Addr().IsLinkLocalUnicast()
}

// hintFor gives the same at both ends, so that neither dials what the other will retire.
func hintFor(local, remote provider.Rail) hint {
	either := func(kind provider.RailKind) bool { return local.Kind == kind || remote.Kind == kind }
	switch {
	case either(provider.Forwarded):
		return forwarded
	case local.Addr == "" || remote.Addr == "" || either(provider.Unbound):
		return anyRoute
	case local.Scope != provider.Network:
		return sameHost
	case local.Kind == provider.Tunnel && remote.Kind == provider.Tunnel:
		return tunnelled
	case either(provider.Tunnel):
		return outOfTunnel
	case local.Subnet.Contains(remote.Subnet.Addr()) || remote.Subnet.Contains(local.Subnet.Addr()):
		return sameSubnet
	case either(provider.Bridge):
		return crossing
	}
	return routed
}

// ours reports whether a dial to the remote rail's address would stay on this
// host, as with the container bridge that every host has at 172.17.0.1.
// RDMA has no loopback rail: processes on one host meet on the NIC itself.
func (m Medium) ours(remote provider.Rail) bool { return m.hasAddress(m.Local, remote) }

func (m Medium) hasAddress(rails []provider.Rail, of provider.Rail) bool {
	return m.Traits.Class != provider.RDMA && of.Subnet.IsValid() && slices.ContainsFunc(rails, func(r provider.Rail) bool {
		return r.Subnet.Addr() == of.Subnet.Addr()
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
func demoteCrossings(routes []*Route, offered []provider.Rail) {
	// The peer knows nothing of a rail that it has lost, and both ends must judge alike.
	partners := slices.DeleteFunc(slices.Clone(routes), func(r *Route) bool { return r.hint != sameSubnet || !Has(offered, r.Remote) })
	for _, r := range routes {
		partnered := func(other *Route) bool {
			return r.sharesLocal(other) || r.sharesRemote(other)
		}
		if r.hint == routed && slices.ContainsFunc(partners, partnered) {
			r.hint = crossing
		}
	}
}
