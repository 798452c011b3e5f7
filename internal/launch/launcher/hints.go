package launcher

import (
	"net/netip"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// maxHints bounds each kind of address that is passed on for one rank.
const maxHints = 4

// Hints are addresses that were seen to work at a rendezvous, in the form that [fabric.Addr.Via] takes.
// A rank cannot learn them from its own interfaces if it is behind a NAT.
type Hints struct {
	Own    []string
	Wanted [][]string // of each rank that Exchange was asked for; nil if there was no rendezvous

	// Port is the rendezvous port, for rank 0, if its own hints name that. It may be the only one that is open.
	Port uint16

	// Translated says that some rank came through a NAT or a proxy.
	Translated bool
}

// Via returns the address of the ith wanted rank, with its hints. They can only help, so bad ones are dropped.
func (h Hints) Via(i int, addr fabric.Addr) fabric.Addr {
	if i >= len(h.Wanted) {
		return addr
	}
	return via(addr, h.Wanted[i])
}

// OwnVia is Via for this rank.
func (h Hints) OwnVia(addr fabric.Addr) fabric.Addr { return via(addr, h.Own) }

func via(addr fabric.Addr, hints []string) fabric.Addr {
	if len(hints) == 0 {
		return addr
	}
	if more, err := addr.Via(hints...); err == nil {
		return more
	}
	return addr
}

// A view is the ends of the paths between a rank and rank 0, as one of the two sees them.
type view struct{ Here, There []netip.AddrPort }

// viewOf leaves out the paths that stay on one host.
func viewOf(peer *fabric.Peer) (v view) {
	for _, path := range peer.Paths() {
		if path.RemoteAddr.IsValid() && (path.Proxied || !path.RemoteAddr.Addr().IsLoopback()) && len(v.Here) < 4*maxHints {
			v.Here, v.There = append(v.Here, path.LocalAddr), append(v.There, path.RemoteAddr)
		}
	}
	return v
}

// unknownTo lists the addresses that one side sees, if the other has none of them.
func unknownTo(seen, own []netip.AddrPort) (ips []netip.Addr) {
	for _, at := range seen {
		if slices.ContainsFunc(own, func(o netip.AddrPort) bool { return o.Addr().WithZone("") == at.Addr().WithZone("") }) {
			return nil
		}
		if !at.Addr().IsLoopback() {
			ips = append(ips, at.Addr())
		}
	}
	return ips
}

// hints works out each rank's from what it and rank 0 saw of each other.
func (all clients) hints() (byRank [][]string, translated bool) {
	var outside, dialled []string // rank 0's
	byRank = make([][]string, len(all))
	for rank, g := range all[1:] {
		ours := viewOf(g.peer)
		for _, ip := range unknownTo(ours.There, g.View.Here) {
			byRank[1+rank] = appendNew(byRank[1+rank], ip.String())
		}
		for _, ip := range unknownTo(g.View.There, ours.Here) {
			outside = appendNew(outside, ip.String())
		}
		for _, at := range g.View.There {
			dialled = appendNew(dialled, at.String())
			translated = translated || at.Addr().IsLoopback()
		}
		translated = translated || byRank[1+rank] != nil || outside != nil
	}
	for rank := range byRank {
		if byRank[rank] == nil {
			byRank[rank] = outside // rank 0 sees it as it is, so it may be behind the same NAT
		}
	}
	byRank[0] = slices.Concat(outside, dialled)
	return byRank, translated
}

func appendNew(list []string, item string) []string {
	if len(list) == maxHints || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
