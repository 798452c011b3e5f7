package doctor

import (
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// subnets checks interfaces that share a subnet, which Linux by default treats as one.
func subnets(rails []Rail) (findings []Finding) {
	for _, group := range sharedSubnets(rails) {
		subnet, names := group[0].Subnet.Masked(), devicesOf(group)
		var found []Finding
		if subnet.Addr().Is4() && slices.ContainsFunc(group, answersForOthers) {
			found = append(found, checkSubnets.found(Warning, "%s share %v and answer ARP for each other, so one may receive all the traffic", names, subnet).
				mend("sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"))
		}
		for _, rail := range group {
			if subnet.Addr().Is4() && dropsByReversePath(rail) {
				found = append(found, checkSubnets.found(Warning, "%s drops what it receives from %v, because rp_filter is strict and the route back is by another interface", rail.Device, subnet).
					mend("sysctl -w net/ipv4/conf/%s/rp_filter=2", rail.Device))
			}
		}
		findings = append(findings, checkSubnets.orOK(found, "%s share %v, and each takes its own traffic", names, subnet)...)

		if at := slices.IndexFunc(group, func(r Rail) bool { return r.MTU != group[0].MTU }); at > 0 {
			findings = append(findings, checkMTU.found(Warning, "%s has MTU %d and %s has %d, on one subnet", group[0].Device, group[0].MTU, group[at].Device, group[at].MTU).
				mend("give every interface on %v the same: ip link set DEVICE mtu N", subnet))
		}
	}
	return findings
}

// sharedSubnets returns groups of two or more tcp rails, each on a device of its own.
func sharedSubnets(rails []Rail) (groups [][]Rail) {
	for _, rail := range rails {
		at := slices.IndexFunc(groups, func(group []Rail) bool { return group[0].sharesSubnet(rail) })
		switch {
		case !rail.isTCP():
		case at < 0:
			groups = append(groups, []Rail{rail})
		case !slices.ContainsFunc(groups[at], func(r Rail) bool { return r.Device == rail.Device }):
			groups[at] = append(groups[at], rail)
		}
	}
	return slices.DeleteFunc(groups, func(group []Rail) bool { return len(group) < 2 })
}

func devicesOf(rails []Rail) string {
	var names []string
	for _, rail := range rails {
		names = append(names, rail.Device)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

func answersForOthers(rail Rail) bool {
	if interfaceSysctl(rail.Device, "arp_filter") != 0 && hasRouteBack(rail) {
		return false // routing by source address does the same job
	}
	ignore := interfaceSysctl(rail.Device, "arp_ignore")
	return ignore != 1 && ignore != 2 || interfaceSysctl(rail.Device, "arp_announce") != 2
}

func dropsByReversePath(rail Rail) bool {
	const strict = 1
	return interfaceSysctl(rail.Device, "rp_filter") == strict && !hasRouteBack(rail)
}

// hasRouteBack asks the kernel whether the rail's own interface is the way from
// its address to a neighbour. Nothing is sent.
func hasRouteBack(rail Rail) bool {
	link, err := netlink.LinkByName(rail.Device)
	if err != nil {
		return true
	}
	from := &netlink.RouteGetOptions{SrcAddr: rail.Subnet.Addr().AsSlice()}
	for neighbour := rail.Subnet.Masked().Addr().Next(); rail.Subnet.Contains(neighbour); neighbour = neighbour.Next() {
		routes, err := netlink.RouteGetWithOptions(neighbour.AsSlice(), from)
		if err != nil || len(routes) == 0 {
			break
		}
		if routes[0].Type != unix.RTN_LOCAL {
			return routes[0].LinkIndex == link.Attrs().Index
		}
	}
	return true
}
