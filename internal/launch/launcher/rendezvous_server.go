package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/fabric"
)

// A client is a rank that has arrived at the rendezvous.
type client struct {
	arrival
	peer *fabric.Peer // nil for rank 0 itself
}

// clients are indexed by rank.
type clients []*client

// serveRendezvous runs on rank 0. It waits for all, and tells each the outcome.
func serveRendezvous(ctx context.Context, ep *fabric.Endpoint, me arrival) (outcome, error) {
	all := make(clients, me.Size)
	all[0] = &client{arrival: me}
	failure, err := all.acceptAll(ctx, ep)
	if err != nil {
		return outcome{}, err
	}
	outcomeFor := func(*client) outcome { return failure }
	if failure.Missing == "" && failure.Refusal == "" {
		hints, translated := all.hints()
		outcomeFor = func(g *client) outcome {
			result := outcome{Hints: Hints{Own: hints[g.Rank], Translated: translated}}
			for _, rank := range g.Wanted {
				result.Values, result.Hints.Wanted = append(result.Values, all[rank].Value), append(result.Hints.Wanted, hints[rank])
			}
			return result
		}
	}
	for _, g := range all[1:] { // these are small, and so never wait
		if g != nil {
			_ = send(context.WithoutCancel(ctx), g.peer, tagOutcome, outcomeFor(g)) // its neighbours notice if it has died
		}
	}
	return outcomeFor(all[0]), nil
}

// acceptAll accepts ranks until all have arrived, or returns why they never will.
func (all clients) acceptAll(ctx context.Context, ep *fabric.Endpoint) (outcome, error) {
	for absent := len(all) - 1; absent > 0; {
		g := new(client)
		var err error
		g.peer, err = receive(ctx, ep, fabric.Match{Tag: tagArrival}, &g.arrival)
		switch {
		case err != nil && timedOut(ctx), err == nil && g.TimeUp:
			return outcome{Missing: FormatRanks(all.missing())}, nil
		case errors.Is(err, errMalformed):
			continue
		case err != nil:
			return outcome{}, err
		}
		if refusal := all.refusal(g.arrival); refusal != "" {
			_ = send(ctx, g.peer, tagOutcome, outcome{Refusal: refusal}) // if it has left, it needs no reason
			return outcome{Refusal: refusal}, nil
		}
		if all[g.Rank] == nil {
			absent--
		}
		all[g.Rank] = g
		if absent == 0 {
			absent = all.forgetEnded() // a launcher may start those again
		}
	}
	return outcome{}, nil
}

func (all clients) refusal(a arrival) string {
	outside := func(rank int) bool { return rank < 0 || rank >= len(all) }
	switch {
	case a.Size != len(all):
		return fmt.Sprintf("rank %d counts %d ranks and rank 0 counts %d: give them one size, and each job a port of its own", a.Rank, a.Size, len(all))
	case outside(a.Rank) || slices.ContainsFunc(a.Wanted, outside):
		return "a rank sent " + errMalformed.Error()
	case all[a.Rank].present():
		return fmt.Sprintf("two processes are rank %d: give each its own rank, and each job a port of its own", a.Rank)
	}
	return ""
}

func (g *client) present() bool { return g != nil && (g.peer == nil || g.peer.Err() == nil) }

func (all clients) missing() []int {
	var ranks []int
	for rank, g := range all {
		if !g.present() {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (all clients) forgetEnded() int {
	ended := all.missing()
	for _, rank := range ended {
		all[rank] = nil
	}
	return len(ended)
}
