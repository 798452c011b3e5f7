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
	device string // empty for a wildcard
	index  int
	subnet netip.Prefix
	kind   provider.RailKind
	far    bool
}

func (n nic) rail() provider.Rail {
	if n == loopback {
		return provider.Rail{Device: "lo", Subnet: n.subnet, Scope: provider.Loopback}
	}
	return provider.Rail{Device: n.device, Subnet: n.subnet, Far: n.far, Kind: n.kind}
}

// An inventory is what the kernel says of the interfaces.
type inventory struct {
	nics  []nic
	names []string // of every interface, running or not

	contested    []nic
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
	for _, link := range links {
		attrs := link.Attrs()
		found.names = append(found.names, attrs.Name)
		const up = unix.IFF_UP | unix.IFF_LOWER_UP // IFF_RUNNING follows up to a second later
		if attrs.RawFlags&up != up {
			continue
		}
		kind := kindOf(link, links, addrs)
		for _, addr := range addrs {
			const unfit = unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED | unix.IFA_F_DEPRECATED
			if addr.LinkIndex != attrs.Index || addr.IPNet == nil || addr.Flags&unfit != 0 {
				continue
			}
			ip, _ := netip.AddrFromSlice(addr.IP)
			bits, _ := addr.Mask.Size()
			ownLink := attrs.MasterIndex == 0 && kind != provider.Unbound
			if prefix := netip.PrefixFrom(ip.Unmap(), bits); prefix.IsValid() && !ip.IsLoopback() && (ownLink || !ip.IsLinkLocalUnicast()) {
				found.nics = append(found.nics, nic{device: attrs.Name, index: attrs.Index, subnet: prefix, kind: kind, far: topology.FarInterface(attrs.Name)})
			}
		}
	}
	sortByUse(found.nics)
	for _, n := range found.nics {
		if slices.ContainsFunc(found.nics, n.sharesSubnet) && (subnet.Member{Device: n.device, Addr: n.subnet}).AnswersForOthers() {
			found.arpForOthers = append(found.arpForOthers, n)
		}
	}
	found.contested, err = contested(found.nics)
	return found, err
}

// sortByUse puts first the addresses that are likeliest to be the only way to some peer, since
// only so many are paired: NICs before what rides on them, one address of each device before a
// second of any, and IPv4 before IPv6.
func sortByUse(nics []nic) {
	byFamily := func(a, b nic) int { return cmp.Compare(a.subnet.Addr().BitLen(), b.subnet.Addr().BitLen()) }
	slices.SortStableFunc(nics, byFamily)
	type network struct {
		index  int
		subnet netip.Prefix
	}
	turn, taken, seen := map[nic]int{}, map[int]int{}, map[network]bool{}
	for _, n := range nics {
		// An alias, or an address with no subnet, is seldom a device's only way in.
		if key := (network{n.index, n.subnet.Masked()}); seen[key] || n.subnet.IsSingleIP() {
			turn[n] = len(nics)
		} else {
			turn[n], seen[key] = taken[n.index], true
			taken[n.index]++
		}
	}
	for _, n := range nics {
		if taken[n.index] == 0 {
			turn[n], taken[n.index] = 0, 1
		}
	}
	slices.SortStableFunc(nics, func(a, b nic) int {
		return cmp.Or(cmp.Compare(min(turn[a], 2), min(turn[b], 2)), cmp.Compare(a.kind, b.kind), cmp.Compare(turn[a], turn[b]))
	})
}

func (n nic) sharesSubnet(other nic) bool {
	return n.subnet.Addr().Is4() && n.kind != provider.Unbound && other.kind != provider.Unbound && n.index != other.index && n.subnet.Overlaps(other.subnet)
}
