package provider

import (
	"net/netip"
	"slices"
)

// Limits on rails. An endpoint's address leaves out one whose names are longer. It has
// room for about a hundred, and takes each provider's in the order that they are listed.
const (
	MaxRails      = 32 // of one provider's, that are paired with a peer's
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

	Kind RailKind
}

// A RailKind says what a rail is an address of, and so how it is dialled and when.
type RailKind uint8

const (
	// NIC rails are paired with the peer's, and add up.
	NIC RailKind = iota
	// Bridge rails serve this host's containers or guests. One is a NIC to a peer on its subnet,
	// and any other reaches it through a NIC, so only when no pair of NICs works.
	Bridge
	// Tunnel rails send through some NIC, and are used only when no NIC reaches the peer.
	Tunnel
	// Unbound rails are this host's addresses that have no device to pair. Peers dial them from the zero Rail.
	Unbound
	// Forwarded rails are addresses of a NAT or a proxy. Peers dial them from the zero Rail.
	Forwarded
)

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

// A Listener is a Port whose port numbers can change.
type Listener interface {
	// ListenAlso listens there wherever it listens already, until stop is called. That call is
	// serialised too, and never follows Close.
	ListenAlso(port uint16) (stop func(), err error)

	// LeavePort frees a well-known port, if it has one, for another Port. Its Conns carry on, and each
	// of its Rails has another port at once, with no call to [Host.RailsChanged].
	LeavePort() error
}
