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

// Accesses count one-sided operations. A batch of segments is one. They only ever rise.
type Accesses struct{ Reads, Writes, Atomics uint64 }

// Failures count the sends, receives, claims, flushes, connects and one-sided operations
// that have failed, each under one cause. They only ever rise.
//
// They leave out operations in an [Space.Expendable] space, and those in a
// [Space.Background] one that end by a cancellation or by either side's Close.
type Failures struct {
	PeerLost      uint64 // [ErrPeerLost]
	PeerClosed    uint64 // [ErrPeerClosed]
	Closed        uint64 // [ErrClosed]
	Truncated     uint64 // [ErrTruncated]
	AccessRefused uint64 // [ErrAccess] or [ErrMisaligned]
	Fault         uint64 // [ErrFault]
	Cancelled     uint64 // by [Request.Cancel], or by a context or its deadline
	Other         uint64
}

// Stats is a snapshot of an endpoint. Its totals include peers that have ended.
type Stats struct {
	Counts
	Unmatched    Backlog
	CreditStalls uint64 // times that sends had to wait for a peer's credit

	// Started are this endpoint's one-sided operations, whatever their outcome. Served are those
	// of peers that it has allowed. It does not see those that a lease lets a peer make directly.
	Started, Served Accesses

	Failures  Failures
	PeersLost uint64      // peers that ended with [ErrPeerLost], those never reached included
	Peers     []PeerStats // the live ones, oldest first
}

// PeerStats is a snapshot of one peer. Its totals include paths that are no more.
type PeerStats struct {
	Peer *Peer
	Counts
	Unmatched       Backlog
	CreditStalls    uint64
	Started, Served Accesses   // as in [Stats]
	Failures        Failures   // a receive from any peer counts here once it has matched this one's message
	Paths           []PathInfo // best first
}

// Stats takes a snapshot. Its cost grows with the paths, and not with the traffic
// or what is pending. It still works after Close.
func (e *Endpoint) Stats() Stats {
	s := e.engine.Stats()
	stats := Stats{
		Counts: Counts(s.Counts), Unmatched: Backlog(s.Unmatched), CreditStalls: s.CreditStalls,
		Started: Accesses(s.Accesses.Started), Served: Accesses(s.Accesses.Served), Failures: Failures(s.Failures),
		PeersLost: s.PeersLost, Peers: make([]PeerStats, len(s.Peers)),
	}
	for i, peer := range s.Peers {
		stats.Peers[i] = peerStatsOf(peer)
	}
	return stats
}

// Stats takes a snapshot of the peer, which may have ended.
func (p *Peer) Stats() PeerStats { return peerStatsOf(p.inner().Stats()) }

func peerStatsOf(s engine.PeerStats) PeerStats {
	stats := PeerStats{
		Peer: (*Peer)(s.Peer), Counts: Counts(s.Counts), Unmatched: Backlog(s.Unmatched), CreditStalls: s.CreditStalls,
		Started: Accesses(s.Accesses.Started), Served: Accesses(s.Accesses.Served), Failures: Failures(s.Failures),
	}
	for _, path := range s.Paths {
		stats.Paths = append(stats.Paths, pathInfoOf(path))
	}
	return stats
}
