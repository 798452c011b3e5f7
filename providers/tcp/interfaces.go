package tcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/subnet"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

// A nic is one address of a running interface.
type nic struct {
	name         string // empty for an address that is not bound to an interface
	index        int
	subnet       netip.Prefix
	pointToPoint bool
	far          bool
}

func (n nic) rail() provider.Rail {
	if n == loopback {
		return provider.Rail{Device: "lo", Subnet: n.subnet, Scope: provider.Loopback}
	}
	return provider.Rail{Device: n.name, Subnet: n.subnet, Far: n.far}
}

// An inventory is what the kernel says of the interfaces.
type inventory struct {
	nics  []nic
	names []string // of every interface, running or not

	arpForOthers []nic // those that answer ARP for another on their subnet
}

func scan() (found inventory, err error) {
	// A dump fails if the interfaces change while it is being read.
	for range 10 {
		found, err = scanOnce()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return inventory{}, fmt.Errorf("listing interfaces by netlink: %w", err)
	}
	return found, nil
}

func scanOnce() (inventory, error) {
	links, err := listLinks()
	if err != nil {
		return inventory{}, err
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return inventory{}, err
	}
	var found inventory
	for _, attrs := range links {
		found.names = append(found.names, attrs.Name)
		const up = unix.IFF_UP | unix.IFF_LOWER_UP // IFF_RUNNING follows up to a second later
		if attrs.RawFlags&(up|unix.IFF_LOOPBACK) != up {
			continue
		}
		for _, addr := range addrs {
			const unfit = unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED | unix.IFA_F_DEPRECATED
			if addr.LinkIndex != attrs.Index || addr.IPNet == nil || addr.Flags&unfit != 0 {
				continue
			}
			ip, _ := netip.AddrFromSlice(addr.IP)
			bits, _ := addr.Mask.Size()
			if prefix := netip.PrefixFrom(ip.Unmap(), bits); prefix.IsValid() && (attrs.MasterIndex == 0 || !ip.IsLinkLocalUnicast()) {
				found.nics = append(found.nics, nic{
					name: attrs.Name, index: attrs.Index, subnet: prefix,
					pointToPoint: attrs.RawFlags&unix.IFF_POINTOPOINT != 0, far: topology.FarInterface(attrs.Name),
				})
			}
		}
	}
	// IPv4 first: it is the likelier to work, and an address has room for only so many.
	slices.SortStableFunc(found.nics, func(a, b nic) int { return cmp.Compare(a.subnet.Addr().BitLen(), b.subnet.Addr().BitLen()) })
	for _, n := range found.nics {
		if slices.ContainsFunc(found.nics, n.sharesSubnet) && (subnet.Member{Device: n.name, Addr: n.subnet}).AnswersForOthers() {
			found.arpForOthers = append(found.arpForOthers, n)
		}
	}
	return found, nil
}

func (n nic) sharesSubnet(other nic) bool {
	return n.subnet.Addr().Is4() && n.index != other.index && n.subnet.Overlaps(other.subnet)
}

// A selection is the settings that narrow the interfaces down.
type selection struct {
	iface string
	rails []string
	addr  netip.Addr // from a well-known address
}

func (c selection) narrow() bool { return c.iface != "" || len(c.rails) > 0 || c.addr.IsValid() }

func (c selection) allows(n nic) bool {
	if !c.narrow() {
		return !n.pointToPoint // a tunnel shares its wire with a rail
	}
	return (c.iface == "" || c.iface == n.name) && n.rail().In(c.rails) && (!c.addr.IsValid() || c.addr == n.subnet.Addr())
}

// pick returns the allowed addresses. Every idle virtual interface has a
// link-local one, so those count only where there is nothing else.
func (c selection) pick(found inventory) []nic {
	var global, linkLocal []nic
	for _, n := range found.nics {
		switch ip := n.subnet.Addr(); {
		case !c.allows(n):
		case ip.Is6() && ip.IsLinkLocalUnicast():
			linkLocal = append(linkLocal, n)
		default:
			global = append(global, n)
		}
	}
	if len(global) == 0 {
		global = linkLocal
	}
	return global[:min(len(global), provider.MaxRails)]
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
