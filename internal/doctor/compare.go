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
	maxOffers = 2 * provider.MaxRails

	// It bounds a whole comparison, in case the other side is stopped.
	compareTimeout = 2 * time.Minute
)

// A Pair is one of this host's rails and one of the other's, tried from each end.
type Pair struct {
	Local    Rail  `json:"local"`
	Remote   Rail  `json:"remote"`
	Outbound Trial `json:"outbound"` // this host dialled
	Inbound  Trial `json:"inbound"`
}

// An offer is a rail, and an endpoint that has no other.
type offer struct {
	Rail  Rail
	Token string
}

type greeting struct {
	Node   string
	Offers []offer
}

func (g greeting) check(host string) error {
	if len(g.Offers) > maxOffers {
		return fmt.Errorf("%s has %d rails, and at most %d can be tried: choose some with WEFT_RAILS", host, len(g.Offers), maxOffers)
	}
	return nil
}

// Compare tries every pair of rails between this host and the peer's, which
// must call Compare too. Each side gets the findings from its own point of view.
// The environment must not have WEFT_LISTEN, since it opens several endpoints.
func Compare(ctx context.Context, peer *fabric.Peer) ([]Pair, []Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	info, err := fabric.Inspect(fabric.Config{})
	if err != nil {
		return nil, nil, err
	}
	var bench testBench
	defer bench.close()
	ours := greeting{Node: info.Node.String()}
	for _, rail := range railsOf(info) {
		token, err := bench.serve(rail)
		if err != nil {
			return nil, nil, fmt.Errorf("listen on %v: %w", rail, err)
		}
		ours.Offers = append(ours.Offers, offer{rail, token})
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

	outbound := bench.tryAll(ctx, ours.Offers, theirs.Offers)
	inbound, err := swap(ctx, peer, outbound)
	if err != nil {
		return nil, nil, err
	}
	if len(inbound) != len(outbound) {
		return nil, nil, errOtherVersion
	}
	pairs := pairUp(ours.Offers, theirs.Offers, outbound, inbound)
	return pairs, judge(pairs), nil
}

// pairUp puts together the trials of each side, which lists its own rails' row by row.
func pairUp(ours, theirs []offer, outbound, inbound []Trial) (pairs []Pair) {
	for i, local := range ours {
		for j, remote := range theirs {
			if mayPair(local.Rail, remote.Rail, ours, theirs) {
				pairs = append(pairs, Pair{local.Rail, remote.Rail, outbound[i*len(theirs)+j], inbound[j*len(ours)+i]})
			}
		}
	}
	return pairs
}

// tryAll returns a trial for each of our rails with each of theirs, row by row.
func (b *testBench) tryAll(ctx context.Context, ours, theirs []offer) []Trial {
	trials := make([]Trial, len(ours)*len(theirs))
	var all sync.WaitGroup
	for i, local := range ours {
		endpoint, openErr := b.open(local.Rail, anyPort)
		for j, remote := range theirs {
			switch trial := &trials[i*len(theirs)+j]; {
			case !mayPair(local.Rail, remote.Rail, ours, theirs):
			case openErr != nil:
				trial.Problem = openErr.Error()
			default:
				all.Go(func() { *trial = try(ctx, endpoint, remote.Token) })
			}
		}
	}
	all.Wait()
	return trials
}

// mayPair follows package multirail, which never dials an address that both hosts have.
func mayPair(local, remote Rail, ours, theirs []offer) bool {
	has := func(offers []offer, rail Rail) bool {
		return rail.isTCP() && slices.ContainsFunc(offers, func(o offer) bool { return o.Rail.Subnet.Addr() == rail.Subnet.Addr() })
	}
	return local.Provider == remote.Provider && local.Subnet.Addr().BitLen() == remote.Subnet.Addr().BitLen() &&
		!has(ours, remote) && !has(theirs, local)
}
