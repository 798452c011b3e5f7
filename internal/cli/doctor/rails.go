package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/providers/verbs"
)

// A Rail is one way out of a host.
type Rail struct {
	Provider string       `json:"provider"`
	Device   string       `json:"device"`
	Subnet   netip.Prefix `json:"subnet,omitzero"`
	MTU      int          `json:"mtu,omitempty"`
	Speed    int          `json:"mbit_per_s,omitempty"`
	Kind     string       `json:"kind,omitempty"` // empty for a NIC
}

func (r Rail) String() string {
	if !r.Subnet.IsValid() {
		return r.Device
	}
	return fmt.Sprintf("%s (%v)", r.Device, r.Subnet.Addr())
}

// KindName is empty for a NIC.
func KindName(kind provider.RailKind) string {
	return map[provider.RailKind]string{provider.Bridge: "bridge", provider.Tunnel: "tunnel", provider.Unbound: "unbound"}[kind]
}

func (r Rail) isTCP() bool { return r.Provider == "tcp" }

// family names the kind of address that an RDMA rail has. Only rails of one family can pair.
func (r Rail) family() string {
	switch {
	case r.Provider == "efa":
		return "EFA"
	case !r.Subnet.IsValid():
		return "InfiniBand"
	case r.Subnet.Addr().Is4():
		return "an IPv4 GID"
	}
	return "an IPv6 GID"
}

// sharesSubnet leaves out link-local prefixes, which every link has.
func (r Rail) sharesSubnet(other Rail) bool {
	return r.Provider == other.Provider && r.Subnet.Overlaps(other.Subnet) && !r.Subnet.Addr().IsLinkLocalUnicast()
}

// railsOf lists the rails that may reach another host.
func railsOf(info fabric.Info) (rails []Rail) {
	for _, p := range info.Providers {
		for _, found := range p.Rails {
			if found.Scope == provider.Network {
				rail := Rail{Provider: p.Name, Device: found.Device, Subnet: found.Subnet, Kind: KindName(found.Kind)}
				rail.MTU, rail.Speed = linkOf(rail)
				rails = append(rails, rail)
			}
		}
	}
	return rails
}

// linkOf gives zero for what the kernel does not say.
func linkOf(rail Rail) (mtu, speed int) {
	if rail.isTCP() {
		if link, err := net.InterfaceByName(rail.Device); err == nil {
			mtu = link.MTU
		}
		speed, _ = strconv.Atoi(attribute("/sys/class/net", rail.Device, "speed"))
		return mtu, max(speed, 0)
	}
	devices, _ := verbs.Describe()
	for _, device := range devices {
		for _, port := range device.Ports {
			if rail.Device == fmt.Sprintf("%s:%d", device.Name, port.Number) {
				return port.MTU, 0
			}
		}
	}
	return 0, 0
}
