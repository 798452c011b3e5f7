package tcp

import (
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// skipStats is RTEXT_FILTER_SKIP_STATS. Given any filter, the kernel also makes room
// for its longest record.
const skipStats = 1 << 3

// listLinks is netlink.LinkList without the SR-IOV virtual functions. A NIC with
// some 220 of those overflows that package's buffer, and fails the whole list.
func listLinks() ([]netlink.Link, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	request.AddData(nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStats)))
	records, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil {
		return nil, err
	}
	links := make([]netlink.Link, len(records))
	for i, record := range records {
		link, err := netlink.LinkDeserialize(nil, record)
		if err != nil {
			return nil, err
		}
		links[i] = link
	}
	return links, nil
}

// tunnelTypes are the kernel's names for devices that wrap packets in others.
var tunnelTypes = []string{
	"vxlan", "geneve", "gre", "gretap", "ip6gre", "ip6gretap", "erspan", "ip6erspan", "ipip", "sit", "ip6tnl",
	"vti", "vti6", "xfrm", "wireguard", "tuntap", "bareudp", "gtp", "ovpn", "ovpn-dco",
}

func isTunnel(link netlink.Link) bool {
	return link.Attrs().RawFlags&unix.IFF_POINTOPOINT != 0 || slices.Contains(tunnelTypes, link.Type())
}

// kindOf says whether a link has a wire of its own.
func kindOf(link netlink.Link, links []netlink.Link, addrs []netlink.Addr) provider.RailKind {
	attrs := link.Attrs()
	switch kind := link.Type(); {
	case attrs.RawFlags&unix.IFF_LOOPBACK != 0 || kind == "dummy":
		return provider.Unbound
	case isTunnel(link):
		return provider.Tunnel
	case kind == "bridge":
		return kindOfBridge(attrs.Index, links)
	case (kind == "macvlan" || kind == "ipvlan") && attrs.NetNsID < 0: // so its parent is in this namespace
		if slices.ContainsFunc(addrs, func(a netlink.Addr) bool {
			return a.LinkIndex == attrs.ParentIndex && a.Scope == unix.RT_SCOPE_UNIVERSE
		}) {
			return provider.Tunnel
		}
	}
	return provider.NIC
}

// kindOfBridge goes by the best of its ports. A veth or a tap leads to a container or a guest.
func kindOfBridge(index int, links []netlink.Link) provider.RailKind {
	kind := provider.Bridge
	for _, port := range links {
		switch {
		case port.Attrs().MasterIndex != index || port.Type() == "veth" || port.Type() == "tuntap" || port.Type() == "dummy":
		case isTunnel(port):
			kind = provider.Tunnel
		default:
			return provider.NIC
		}
	}
	return kind
}
