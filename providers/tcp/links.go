package tcp

import (
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// skipStats is RTEXT_FILTER_SKIP_STATS. Given any filter, the kernel also makes room
// for its longest record.
const skipStats = 1 << 3

// listLinks is netlink.LinkList without the SR-IOV virtual functions. A NIC with
// some 220 of those overflows that package's buffer, and fails the whole list.
func listLinks() ([]*netlink.LinkAttrs, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	request.AddData(nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStats)))
	records, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil {
		return nil, err
	}
	links := make([]*netlink.LinkAttrs, len(records))
	for i, record := range records {
		link, err := netlink.LinkDeserialize(nil, record)
		if err != nil {
			return nil, err
		}
		links[i] = link.Attrs()
	}
	return links, nil
}
