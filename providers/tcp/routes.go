package tcp

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/weft-fabric/weft/fabric/provider"
)

// maxRoutes keeps a host with the Internet's whole table from reading it at every scan.
const maxRoutes = 10_000

// contested returns the addresses whose replies the routing table might send out of another
// interface that leads to the same place. Only their listeners are bound to a device, since a bound
// listener takes calls that it cannot answer: from where its device has no route, or from loopback.
func contested(nics []nic) ([]nic, error) {
	type outlet struct {
		index int
		is4   bool
	}
	rivals, first, count := map[outlet]bool{}, map[netip.Prefix]int{}, 0
	note := func(route netlink.Route) bool {
		to, _ := netip.ParsePrefix(route.Dst.String())
		if route.LinkIndex != 0 {
			route.MultiPath = append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: route.LinkIndex})
		}
		for _, hop := range route.MultiPath {
			if index, seen := first[to]; !seen {
				first[to] = hop.LinkIndex
			} else if index != hop.LinkIndex && !to.Addr().IsLinkLocalUnicast() {
				rivals[outlet{index, to.Addr().Is4()}], rivals[outlet{hop.LinkIndex, to.Addr().Is4()}] = true, true
			}
		}
		count++
		return count < maxRoutes
	}
	nics = slices.DeleteFunc(slices.Clone(nics), func(n nic) bool { return n.kind == provider.Unbound })
	if severalDevices(nics) {
		if err := netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{}, 0, note); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(nics), func(n nic) bool {
		ip := n.subnet.Addr()
		return count < maxRoutes && !rivals[outlet{n.index, ip.Is4()}] && !ip.IsLinkLocalUnicast() && !slices.ContainsFunc(nics, n.sharesSubnet)
	}), nil
}

func severalDevices(nics []nic) bool {
	return slices.ContainsFunc(nics, func(n nic) bool { return n.index != nics[0].index })
}
