package tcp

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
)

// A selection is the settings that narrow the interfaces down.
type selection struct {
	iface        string
	rails        []string
	loopbackOnly bool
}

func (c selection) narrow() bool { return c.iface != "" || len(c.rails) > 0 || c.loopbackOnly }

func (c selection) allows(n nic) bool {
	if n.device == "lo" && c.narrow() { // that name means none but loopback
		return c.iface == "" && !c.loopbackOnly && slices.Contains(c.rails, n.subnet.Addr().String())
	}
	return !c.loopbackOnly && (c.iface == "" || c.iface == n.device) && n.rail().In(c.rails)
}

// pick returns the allowed addresses. Every idle virtual interface has a
// link-local one, so those count only where no NIC has another.
func (c selection) pick(found inventory) []nic {
	var global, linkLocal []nic
	for _, n := range found.nics {
		if c.narrow() && n.kind != provider.Unbound {
			n.kind = provider.NIC // the user has chosen it
		}
		switch ip := n.subnet.Addr(); {
		case !c.allows(n):
		case ip.Is6() && ip.IsLinkLocalUnicast():
			linkLocal = append(linkLocal, n)
		default:
			global = append(global, n)
		}
	}
	isNIC := func(n nic) bool { return n.kind == provider.NIC }
	if !slices.ContainsFunc(global, isNIC) {
		global = append(slices.DeleteFunc(linkLocal, func(n nic) bool { return !isNIC(n) && len(global) > 0 }), global...)
	}
	for i := provider.MaxRails; i < len(global); i++ {
		global[i].kind = provider.Unbound
	}
	return global[:min(len(global), address.MaxRails)]
}

// check refuses names that match nothing. A rail list may be shared between
// hosts that differ, so one item that matches is enough.
func (c selection) check(found inventory) error {
	if c.iface != "" && c.iface != "loopback" && !slices.Contains(found.names, c.iface) {
		return fmt.Errorf("there is no interface %q; this host has %q", c.iface, found.names)
	}
	known := func(item string) bool {
		ip, _ := netip.ParseAddr(item)
		return ip.IsLoopback() || slices.Contains(found.names, item) ||
			slices.ContainsFunc(found.nics, func(n nic) bool { return n.subnet.Addr() == ip })
	}
	if len(c.rails) > 0 && !slices.ContainsFunc(c.rails, known) {
		return fmt.Errorf("none of the rails %q is here; this host has %q", c.rails, found.names)
	}
	return nil
}
