package provider

import (
	"net/netip"
	"time"
)

// An Addresser is a Conn over IP. The two sides compare what they see of it, to learn of a NAT or
// a proxy between them.
type Addresser interface {
	// Addrs returns the ends of a Conn that is up, as this host sees them.
	Addrs() (local, remote netip.AddrPort)
}

// A Measurer is a Conn whose medium keeps statistics.
type Measurer interface {
	// Measure returns the medium's smoothed round trip, and how many packets it has sent again.
	Measure() (rtt time.Duration, retransmits uint64)
}
