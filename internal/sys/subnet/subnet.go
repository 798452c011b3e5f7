// Package subnet tells how the kernel treats interfaces that share an IPv4 subnet,
// which by default it takes for one.
package subnet

import (
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// MendARP is the command after which no interface answers for others.
const MendARP = "sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"

// A Member is an interface, with its address on the subnet.
type Member struct {
	Device string
	Addr   netip.Prefix
}

// AnswersForOthers reports whether it may draw the traffic of the host's other interfaces.
func (m Member) AnswersForOthers() bool {
	if m.sysctl("arp_filter") != 0 && m.hasRouteBack() {
		return false // routing by source address does the same job
	}
	ignore := m.sysctl("arp_ignore")
	return ignore != 1 && ignore != 2 || m.sysctl("arp_announce") != 2
}

// DropsByReversePath reports whether it discards what its neighbours send.
func (m Member) DropsByReversePath() bool {
	const strict = 1
	return m.sysctl("rp_filter") == strict && !m.hasRouteBack()
}

// sysctl returns a setting of which the kernel takes the higher of the interface's
// own value and that for all.
func (m Member) sysctl(name string) (highest int) {
	for _, scope := range []string{m.Device, "all"} {
		text, _ := os.ReadFile(filepath.Join("/proc/sys/net/ipv4/conf", scope, name))
		value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		highest = max(highest, value)
	}
	return highest
}

// hasRouteBack asks the kernel whether the interface is itself the way from its
// address to a neighbour. Nothing is sent.
func (m Member) hasRouteBack() bool {
	link, err := netlink.LinkByName(m.Device)
	if err != nil {
		return true
	}
	from := &netlink.RouteGetOptions{SrcAddr: m.Addr.Addr().AsSlice()}
	for neighbour := m.Addr.Masked().Addr().Next(); m.Addr.Contains(neighbour); neighbour = neighbour.Next() {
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
