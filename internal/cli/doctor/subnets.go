package doctor

import (
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/sys/subnet"
)

// subnets checks interfaces that share a subnet, which Linux by default treats as one.
func subnets(rails []Rail) (findings []Finding) {
	for _, group := range sharedSubnets(rails) {
		shared, names := group[0].Subnet.Masked(), devicesOf(group)
		var found []Finding
		if shared.Addr().Is4() && slices.ContainsFunc(group, Rail.answersForOthers) {
			found = append(found, checkSubnets.found(Warning, "%s share %v and answer ARP for each other, so one may receive all the traffic", names, shared).
				mend(subnet.MendARP))
		}
		for _, rail := range group {
			if shared.Addr().Is4() && rail.member().DropsByReversePath() {
				found = append(found, checkSubnets.found(Warning, "%s drops what it receives from %v, because rp_filter is strict and the route back is by another interface", rail.Device, shared).
					mend("sysctl -w net/ipv4/conf/%s/rp_filter=2", rail.Device))
			}
		}
		findings = append(findings, checkSubnets.orOK(found, "%s share %v, and each takes its own traffic", names, shared)...)

		if at := slices.IndexFunc(group, func(r Rail) bool { return r.MTU != group[0].MTU }); at > 0 {
			findings = append(findings, checkMTU.found(Warning, "%s has MTU %d and %s has %d, on one subnet", group[0].Device, group[0].MTU, group[at].Device, group[at].MTU).
				mend("give every interface on %v the same: ip link set DEVICE mtu N", shared))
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

func (r Rail) member() subnet.Member { return subnet.Member{Device: r.Device, Addr: r.Subnet} }

func (r Rail) answersForOthers() bool { return r.member().AnswersForOthers() }
