package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	// noteVersion changes with the meaning of anything that two doctors exchange.
	noteVersion = 1

	// Notes go in pieces, one at a time, to cross a path that drops large packets.
	notePiece = 512
	maxNote   = 1 << 20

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
	var pairs []Pair
	for i, local := range ours.Offers {
		for j, remote := range theirs.Offers {
			if mayPair(local.Rail, remote.Rail, ours.Offers, theirs.Offers) {
				pairs = append(pairs, Pair{local.Rail, remote.Rail, outbound[i*len(theirs.Offers)+j], inbound[j*len(ours.Offers)+i]})
			}
		}
	}
	return pairs, judge(pairs), nil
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

var errOtherVersion = errors.New("the other side is not this version of weft doctor")

type note[T any] struct {
	Doctor int
	Body   T
}

// swap gives the peer our value, and returns its own.
func swap[T any](ctx context.Context, peer *fabric.Peer, ours T) (T, error) {
	var theirs note[T]
	unsent, err := json.Marshal(note[T]{noteVersion, ours})
	if err != nil {
		return theirs.Body, err
	}
	var received []byte
	for piece := make([]byte, notePiece); len(received) < maxNote; {
		sent := min(len(unsent), notePiece)
		n, err := exchange(ctx, peer, unsent[:sent], piece)
		if err != nil {
			return theirs.Body, fmt.Errorf("the other side did not finish: %w", err)
		}
		if unsent, received = unsent[sent:], append(received, piece[:n]...); sent == 0 && n == 0 {
			break
		}
	}
	if json.Unmarshal(received, &theirs) != nil || theirs.Doctor != noteVersion {
		return theirs.Body, errOtherVersion
	}
	return theirs.Body, nil
}
