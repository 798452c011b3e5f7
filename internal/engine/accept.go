package engine

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/internal/errs"
)

// maxEndedArrivals is how many peers that have come and gone Accept remembers.
const maxEndedArrivals = 1024

// arrivals are the peers that connected to us, on their way to Accept.
type arrivals struct {
	peers     []*Peer
	acceptors opQueue
	sweepAt   int
}

func (a *arrivals) add(p *Peer) {
	if o := a.acceptors.front(); o != nil {
		o.status.From = p
		o.finish(nil)
		return
	}
	a.peers = append(a.peers, p)
	// A program need never call Accept, and must not pay for that.
	if len(a.peers) >= a.sweepAt {
		old := len(a.peers) - maxEndedArrivals
		a.peers = slices.DeleteFunc(a.peers, func(p *Peer) bool {
			old--
			return old >= 0 && p.err != nil && p.in.credit.Held() == 0
		})
		a.sweepAt = len(a.peers) + maxEndedArrivals
	}
}

// Accept returns the next peer that connected to us.
func (e *Endpoint) Accept(ctx context.Context) (*Peer, error) {
	e.lock()
	defer e.unlock()
	a, o := &e.arrivals, e.newOp(acceptOp, nil, nil)
	switch {
	case e.closing:
		o.finish(errs.ErrClosed)
	case len(a.peers) > 0:
		o.status.From, a.peers[0] = a.peers[0], nil
		a.peers = a.peers[1:]
		o.finish(nil)
	case e.drain.isOver():
		o.finish(errDrained)
	default:
		a.acceptors.push(o)
	}
	status, err := e.run(ctx, o)
	return status.From, err
}
