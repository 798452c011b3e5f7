package engine

import (
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/rma"
)

// A Backlog is messages that have arrived and are not yet received.
type Backlog struct{ Messages, Bytes int }

func (b *Backlog) add(messages, cost int) {
	b.Messages += messages
	b.Bytes += messages * cost
}

// Totals sum up a peer or an endpoint.
type Totals struct {
	failover.Counts
	Unmatched    Backlog
	CreditStalls uint64
	Accesses     rma.Totals
	Failures     Failures
}

// PeerStats describes a peer and its paths.
type PeerStats struct {
	Totals
	Peer  *Peer
	Paths []failover.PathInfo
}

// Stats describes an endpoint and its live peers.
type Stats struct {
	Totals
	PeersLost uint64
	Peers     []PeerStats
}

// Stats takes a snapshot of the endpoint.
func (e *Endpoint) Stats() Stats {
	e.lock()
	defer e.unlock()
	stats := Stats{e.totals, e.peersLost, make([]PeerStats, len(e.peers.list))}
	stats.Accesses = e.domain.Totals
	for i, p := range e.peers.list {
		stats.Peers[i] = p.stats()
		stats.Add(stats.Peers[i].Counts)
	}
	return stats
}

// Stats takes a snapshot of the peer, which may have ended.
func (p *Peer) Stats() PeerStats {
	p.e.lock()
	defer p.e.unlock()
	return p.stats()
}

func (p *Peer) stats() PeerStats {
	return PeerStats{Totals{p.paths.Counts(), p.in.unmatched, p.out.stalls, p.rma.Totals, p.failures}, p, p.paths.Describe()}
}
