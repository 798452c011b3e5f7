package fabric

import "github.com/weft-fabric/weft/internal/engine"

// Counts measure traffic. They only ever rise.
type Counts struct {
	// Bytes are the bodies of frames, resent ones included, and what was copied
	// directly. Reads by a peer that holds a lease on a region go uncounted here.
	BytesSent, BytesReceived uint64

	// A message counts once, on the path that first took it or its announcement.
	MessagesSent, MessagesReceived uint64

	Resends   uint64 // frames sent again, since a failed path may have lost them
	Altered   uint64 // connections closed because what came on them was not what had been sent
	Failovers int    // times that a path stopped working
}

// A Backlog is the messages that have arrived and are not yet received.
type Backlog struct {
	Messages int
	Bytes    int // as charged to [Config.UnmatchedBudget]
}

// Stats is a snapshot of an endpoint. Its totals include peers that have ended.
type Stats struct {
	Counts
	Unmatched    Backlog
	CreditStalls uint64      // times that sends had to wait for a peer's credit
	Peers        []PeerStats // the live ones, oldest first
}

// PeerStats is a snapshot of one peer. Its totals include paths that are no more.
type PeerStats struct {
	Peer *Peer
	Counts
	Unmatched    Backlog
	CreditStalls uint64
	Paths        []PathInfo // best first
}

// Stats takes a snapshot. Its cost grows with the paths, and not with the traffic
// or what is pending. It still works after Close.
func (e *Endpoint) Stats() Stats {
	s := e.engine.Stats()
	stats := Stats{Counts(s.Counts), Backlog(s.Unmatched), s.CreditStalls, make([]PeerStats, len(s.Peers))}
	for i, peer := range s.Peers {
		stats.Peers[i] = peerStatsOf(peer)
	}
	return stats
}

// Stats takes a snapshot of the peer, which may have ended.
func (p *Peer) Stats() PeerStats { return peerStatsOf(p.inner().Stats()) }

func peerStatsOf(s engine.PeerStats) PeerStats {
	stats := PeerStats{Peer: (*Peer)(s.Peer), Counts: Counts(s.Counts), Unmatched: Backlog(s.Unmatched), CreditStalls: s.CreditStalls}
	for _, path := range s.Paths {
		stats.Paths = append(stats.Paths, pathInfoOf(path))
	}
	return stats
}
