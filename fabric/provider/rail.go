package provider

import (
	"net/netip"
	"slices"
)

// Limits on what an endpoint's address can hold. The engine leaves out rails
// that exceed them.
const (
	MaxRails      = 32 // over all providers
	MaxDeviceName = 32
	MaxRailAddr   = 64
)

// A Rail is one address at which a Port can be reached. A device with several
// addresses has a Rail for each. Rails travel in address tokens.
type Rail struct {
	// Device names the NIC. Paths over different devices are assumed to add up,
	// and to fail apart.
	Device string

	// Addr is all that a peer's Dial needs, in the provider's own format. It
	// differs from that of every other rail of the Port.
	Addr string

	// Subnet is the rail's IP address and prefix length, if it has them. Rails on
	// one subnet are tried first, rails of different families never pair, and
	// (except for RDMA) an address that both hosts have is not dialled.
	Subnet netip.Prefix

	Scope Scope

	// Far says that the device is on another NUMA node than this process.
	Far bool
}

// Scope is how far a rail reaches. Only rails of one scope pair.
type Scope uint8

const (
	// Network rails may reach any host.
	Network Scope = iota
	// Loopback rails reach this host. They are tried when the peer has our node
	// identity, or when no network rails pair.
	Loopback
	// Node rails are tried only when the peer has our node identity.
	Node
)

// In reports whether a list in the form of [Options.Rails] allows the rail.
func (r Rail) In(list []string) bool {
	if len(list) == 0 || r.Scope != Network {
		return true
	}
	return slices.Contains(list, r.Device) ||
		r.Subnet.IsValid() && slices.Contains(list, r.Subnet.Addr().String())
}

// A Resolver is a Port that can dial a well-known host and port.
type Resolver interface {
	// RailAt returns a remote rail for the address. The engine dials it from the
	// zero Rail, which leaves the route to the system.
	RailAt(netip.AddrPort) Rail
}
