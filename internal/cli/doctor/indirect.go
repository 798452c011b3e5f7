package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// Hosts whose devices do not pair may still reach each other, as the two doctors have: through a
// NAT or a proxy, at one open port, or by the system's routes. A job would go that way too.

// tryIndirect measures the way by which the doctors talk, from each end in turn.
func (b *endpointSet) tryIndirect(ctx context.Context, self *fabric.Endpoint, peer *fabric.Peer, first bool, ours, theirs []listener) (pair Pair, err error) {
	paths := peer.Paths()
	if len(paths) == 0 || !paths[0].RemoteAddr.IsValid() {
		return pair, nil
	}
	path := paths[0]
	pair.Local, pair.Remote = Rail{Provider: path.Provider, Device: path.Device}, Rail{Provider: path.Provider, Device: path.RemoteDevice}
	if i := slices.IndexFunc(ours, func(l listener) bool { return l.Rail.Subnet.Addr() == path.LocalAddr.Addr() }); i >= 0 {
		pair.Local = ours[i].Rail
	}
	i := slices.IndexFunc(theirs, func(l listener) bool { return l.Rail.Subnet.Addr() == path.RemoteAddr.Addr() })
	switch {
	case path.Proxied:
		pair.Through = "a proxy"
	case i < 0 && path.RemoteDevice != "lo":
		pair.Through = "a NAT"
	default:
		pair.Through = "the routing table"
	}
	if i >= 0 {
		pair.Remote = theirs[i].Rail
	}

	// Echoes get a connection of their own, since large ones may break it.
	b.echoFor(ctx, self, peer)
	config := anyPort
	config.Provider, config.PeerTimeout, config.Logger = path.Provider, echoTimeout, slog.New(slog.DiscardHandler)
	dialler, err := b.add(fabric.Open(config))
	if err != nil {
		return pair, err
	}
	addr, err := peer.Addr().Via(path.RemoteAddr.Addr().String(), path.RemoteAddr.String())
	if err != nil {
		return pair, err
	}
	var dialled *fabric.Peer
	pair.Outbound, dialled = tryPair(ctx, dialler, pair.Local, listener{pair.Remote, addr.Token()})
	for _, ourTurn := range []bool{false, first, !first} {
		if ourTurn && pair.Outbound.Works() {
			measureRates(ctx, []rateTest{{dialled, &pair.Outbound}})
		}
		pair.Inbound, err = swap(ctx, peer, pair.Outbound)
		if err != nil {
			break
		}
	}
	return pair, err
}

// indirectFinding is for the best of the pairs, when none of two NICs connects.
func indirectFinding(p Pair, deadRDMA bool) Finding {
	way := p.Through
	if way == "" {
		way = "a tunnel or bridge"
	}
	found := checkPairs.found(Note, "no pair of NICs connects, so a job goes through %s: %v", way, p)
	if p.Outbound.Connected && p.Inbound.Connected {
		if deadRDMA {
			return found.mend("make the RDMA ports connect, as above")
		}
		return found.mend("none is needed, unless NICs should connect; then check their routes and firewalls")
	}
	caller := map[bool]string{true: "this host", false: "the other host"}[p.Outbound.Connected]
	found.Text += fmt.Sprintf(", and only when %s dials", caller)
	if deadRDMA {
		return found.mend("make the RDMA ports connect, as above, or open or forward a range of ports to each host: %s", portsAdvice)
	}
	return found.mend("none is needed between two hosts; for more, open or forward a range of ports to each: %s", portsAdvice)
}
