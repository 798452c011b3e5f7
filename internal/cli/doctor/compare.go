package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	// Every pair is tried at once. There is room for tcp and verbs at their most.
	maxListeners = 2 * provider.MaxRails

	// It bounds a whole comparison, in case the other side is stopped.
	compareTimeout = 2 * time.Minute
)

// A Pair is one of this host's rails and one of the other's, tried from each end.
type Pair struct {
	Local    Rail       `json:"local"`
	Remote   Rail       `json:"remote"`
	Outbound EchoResult `json:"outbound"` // this host dialled
	Inbound  EchoResult `json:"inbound"`

	// Through is set for the one way that is tried when no pair of devices connects.
	Through string `json:"through,omitempty"`
}

// A listener is a rail, and the address of an endpoint that has only that rail.
type listener struct {
	Rail  Rail
	Token string
}

type hostInfo struct {
	Node      string
	Listeners []listener `json:"Offers"`
}

func (g hostInfo) check(host string) error {
	if len(g.Listeners) > maxListeners {
		return fmt.Errorf("%s has %d rails, and at most %d can be tried: choose some with WEFT_RAILS", host, len(g.Listeners), maxListeners)
	}
	return nil
}

// Compare tries every pair of rails between this host and the peer's, which
// must call Compare too. Each side gets the findings from its own point of view.
// The environment must not have WEFT_LISTEN or WEFT_ADVERTISE, since it opens several endpoints.
func Compare(ctx context.Context, self *fabric.Endpoint, peer *fabric.Peer) ([]Pair, []Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	info, err := fabric.Inspect(fabric.Config{})
	if err != nil {
		return nil, nil, err
	}
	var set endpointSet
	defer set.close()
	defer cancel() // first, to end the echoes
	ours := hostInfo{Node: info.Node.String()}
	for _, rail := range railsOf(info) {
		if rail.Kind == KindName(provider.Unbound) {
			continue
		}
		token, err := set.serve(ctx, rail)
		if err != nil {
			return nil, nil, fmt.Errorf("listen on %v: %w", rail, err)
		}
		ours.Listeners = append(ours.Listeners, listener{rail, token})
	}
	theirs, err := swap(ctx, peer, ours)
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(ours.check("this host"), theirs.check("the other host")); err != nil {
		return nil, nil, err
	}
	if theirs.Node == ours.Node {
		return nil, []Finding{checkPairs.found(Note, "both sides are on one node, so no rail was tried").mend("run the other side on another host")}, nil
	}

	outbound, dialled := set.tryAll(ctx, ours.Listeners, theirs.Listeners)
	inbound, err := swapResults(ctx, peer, outbound)
	if err != nil {
		return nil, nil, err
	}
	// The sides take turns, so that only one stream is on the network at a time.
	for _, ourTurn := range []bool{ours.Node < theirs.Node, ours.Node > theirs.Node} {
		if ourTurn {
			measureRates(ctx, ratesToMeasure(dialled, outbound, inbound, len(ours.Listeners)))
		}
		inbound, err = swapResults(ctx, peer, outbound)
		if err != nil {
			return nil, nil, err
		}
	}
	pairs := pairUp(ours.Listeners, theirs.Listeners, outbound, inbound)
	if !slices.ContainsFunc(pairs, Pair.connected) {
		indirect, err := set.tryIndirect(ctx, self, peer, ours.Node < theirs.Node, ours.Listeners, theirs.Listeners)
		if err != nil {
			return nil, nil, err
		}
		if indirect.Through != "" {
			pairs = append(pairs, indirect)
		}
	}
	return pairs, pairFindings(pairs), nil
}

func swapResults(ctx context.Context, peer *fabric.Peer, outbound []EchoResult) ([]EchoResult, error) {
	inbound, err := swap(ctx, peer, outbound)
	if err == nil && len(inbound) != len(outbound) {
		err = errOtherVersion
	}
	return inbound, err
}

// ratesToMeasure picks the pairs that we could dial and that lost no size, whichever end dialled.
func ratesToMeasure(dialled []*fabric.Peer, outbound, inbound []EchoResult, ourRails int) (tests []rateTest) {
	for n, peer := range dialled {
		theirRails := len(outbound) / ourRails
		i, j := n/theirRails, n%theirRails
		if outbound[n].Works() && inbound[j*ourRails+i].Lost == 0 {
			tests = append(tests, rateTest{peer, &outbound[n]})
		}
	}
	return tests
}

// pairUp joins the results of the two sides. Each has a row for each of its own rails.
func pairUp(ours, theirs []listener, outbound, inbound []EchoResult) (pairs []Pair) {
	for i, local := range ours {
		for j, remote := range theirs {
			if mayPair(local.Rail, remote.Rail, ours, theirs) {
				pairs = append(pairs, Pair{Local: local.Rail, Remote: remote.Rail, Outbound: outbound[i*len(theirs)+j], Inbound: inbound[j*len(ours)+i]})
			}
		}
	}
	if !slices.ContainsFunc(pairs, func(p Pair) bool { return isRDMA(p.Local.Provider) }) {
		pairs = append(pairs, unlikeRDMA(ours, theirs)...)
	}
	return pairs
}

// unlikeRDMA is for hosts of whose RDMA ports no two may pair. It gives the first of each as a pair that failed.
func unlikeRDMA(ours, theirs []listener) []Pair {
	hasRDMA := func(l listener) bool { return isRDMA(l.Rail.Provider) }
	i, j := slices.IndexFunc(ours, hasRDMA), slices.IndexFunc(theirs, hasRDMA)
	if i < 0 || j < 0 {
		return nil
	}
	local, remote := ours[i].Rail, theirs[j].Rail
	failed := EchoResult{Problem: fmt.Sprintf("this port uses %s, and the other %s", local.family(), remote.family())}
	return []Pair{{Local: local, Remote: remote, Outbound: failed, Inbound: failed}}
}

// tryAll returns a result and a peer for each of our rails with each of theirs, row by row.
func (b *endpointSet) tryAll(ctx context.Context, ours, theirs []listener) ([]EchoResult, []*fabric.Peer) {
	results := make([]EchoResult, len(ours)*len(theirs))
	peers := make([]*fabric.Peer, len(results))
	var all sync.WaitGroup
	for i, local := range ours {
		endpoint, openErr := b.open(local.Rail, anyPort)
		for j, remote := range theirs {
			result, peer := &results[i*len(theirs)+j], &peers[i*len(theirs)+j]
			switch {
			case !mayPair(local.Rail, remote.Rail, ours, theirs):
			case openErr != nil:
				result.Problem = openErr.Error()
			default:
				all.Go(func() { *result, *peer = tryPair(ctx, endpoint, local.Rail, remote) })
			}
		}
	}
	all.Wait()
	return results, peers
}

// mayPair follows package multirail, which never dials an address that both hosts have.
func mayPair(local, remote Rail, ours, theirs []listener) bool {
	has := func(listeners []listener, rail Rail) bool {
		return rail.isTCP() && slices.ContainsFunc(listeners, func(o listener) bool { return o.Rail.Subnet.Addr() == rail.Subnet.Addr() })
	}
	return local.Provider == remote.Provider && local.Subnet.Addr().BitLen() == remote.Subnet.Addr().BitLen() &&
		!has(ours, remote) && !has(theirs, local)
}
