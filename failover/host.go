package failover

import (
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/container/bufpool"
)

// A Host is our own end, which all of an endpoint's peers share.
type Host struct {
	// Head is scratch space for one frame, since what is passed to a provider escapes.
	Head provider.Head

	Addr       address.Address
	Generation uint64           // of Addr.Rails
	Advertise  []netip.AddrPort // for address.Via
	Ports      []*Port
	Peers      int // live ones

	// InJob says that its peers may be calling it while it calls them.
	InJob bool

	PeerTimeout time.Duration
	MaxRails    int // zero: no cap
	MaxFlows    int // to all peers
	Log         *slog.Logger

	flows   int
	closed  []provider.Conn // for CloseConns
	Buffers bufpool.Pool
	body    [provider.MinBody]byte
}

// A Port is an open provider.
type Port struct {
	Driver provider.Port
	Name   string
	Traits provider.Traits
	Log    *slog.Logger

	NoLookups bool
	AlsoAt    []uint16 // more port numbers, at which there are no lookups either

	warned map[string]bool // that a device goes unused
	rails  []provider.Rail // those that fit in the address
}

// OnThisNode reports whether the port's connections never leave the node.
func (p *Port) OnThisNode() bool {
	return p.Traits.Class == provider.Memory && len(p.rails) > 0 && !slices.ContainsFunc(p.rails, func(r provider.Rail) bool { return r.Scope != provider.Node })
}

// deviceAt names the device that has an IP address, or is empty.
func deviceAt(rails []address.Rail, ip netip.Addr) string {
	for _, rail := range rails {
		if rail.Provider == address.TCP && rail.Subnet.Addr() == ip.WithZone("") {
			return rail.Device
		}
	}
	return ""
}

// Scratch is room in which to build the body of one frame.
func (h *Host) Scratch() []byte { return h.body[:0] }

// ReadRails brings the address up to date with the providers.
func (h *Host) ReadRails() {
	var all []address.Rail
	for _, port := range h.Ports {
		for _, rail := range port.Driver.Rails() {
			all = append(all, address.Rail{Provider: port.Name, Rail: rail})
		}
	}
	kept, left := address.Fit(address.Via(all, h.Advertise))
	if len(left) > 0 {
		h.Log.Warn("some rails do not fit in an address; choose with WEFT_RAILS", "unused", address.Describe(left))
	}
	h.Addr.Rails = kept
	h.Generation++
	for _, port := range h.Ports {
		port.rails = h.Addr.RailsOf(port.Name)
	}
}

// HasConnsToClose reports whether CloseConns has work.
func (h *Host) HasConnsToClose() bool { return len(h.closed) > 0 }

// CloseConns closes the connections that were given up. A provider forbids that during its callbacks.
func (h *Host) CloseConns() {
	for _, conn := range h.closed {
		conn.Close()
	}
	h.closed = slices.Delete(h.closed, 0, len(h.closed))
}

func (h *Host) port(name string) *Port {
	i := slices.IndexFunc(h.Ports, func(port *Port) bool { return port.Name == name })
	if i < 0 {
		return nil
	}
	return h.Ports[i]
}

// eagerLimit is the longest message that goes by a port with its bytes. On a
// connection that can fail, it must also fit any other that might take over.
func (h *Host) eagerLimit(port *Port) int {
	limit := min(port.Traits.MaxBody, bufpool.MaxSize)
	if port.Traits.MaxEager > 0 {
		limit = min(limit, port.Traits.MaxEager)
	}
	if !port.Traits.Lossless {
		for _, other := range h.Ports {
			limit = min(limit, other.Traits.MaxBody)
		}
	}
	return limit
}
