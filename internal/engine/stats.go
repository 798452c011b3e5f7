package engine

// Counts only ever rise. Package fabric documents them.
type Counts struct {
	BytesSent, BytesReceived       uint64
	MessagesSent, MessagesReceived uint64
	Resends                        uint64
	Failovers                      int
}

func (c *Counts) add(more Counts) {
	c.BytesSent += more.BytesSent
	c.BytesReceived += more.BytesReceived
	c.MessagesSent += more.MessagesSent
	c.MessagesReceived += more.MessagesReceived
	c.Resends += more.Resends
	c.Failovers += more.Failovers
}

// A Backlog is messages that have arrived and are not yet received.
type Backlog struct{ Messages, Bytes int }

func (b *Backlog) add(messages, cost int) {
	b.Messages += messages
	b.Bytes += messages * cost
}

// A tally is what a peer or an endpoint counts beyond what its parts do.
type tally struct {
	gone         Counts // of the links or peers that it no longer lists
	unmatched    Backlog
	creditStalls uint64
}

// Totals sum up a peer or an endpoint.
type Totals struct {
	Counts
	Unmatched    Backlog
	CreditStalls uint64
}

func (t *tally) totals() Totals { return Totals{t.gone, t.unmatched, t.creditStalls} }

// PeerStats describes a peer and its links.
type PeerStats struct {
	Totals
	Peer  *Peer
	Paths []PathInfo
}

// Stats describes an endpoint and its live peers.
type Stats struct {
	Totals
	Peers []PeerStats
}

// Stats takes a snapshot of the endpoint.
func (e *Endpoint) Stats() Stats {
	e.acquire()
	defer e.mu.Unlock()
	stats := Stats{e.tally.totals(), make([]PeerStats, len(e.peerList))}
	for i, p := range e.peerList {
		stats.Peers[i] = p.stats()
		stats.add(stats.Peers[i].Counts)
	}
	return stats
}

// Stats takes a snapshot of the peer, which may have ended.
func (p *Peer) Stats() PeerStats {
	p.e.acquire()
	defer p.e.mu.Unlock()
	return p.stats()
}

func (p *Peer) stats() PeerStats {
	stats := PeerStats{p.tally.totals(), p, p.describeLinks()}
	stats.Counts = p.counts()
	return stats
}

func (p *Peer) counts() Counts {
	counts := p.tally.gone
	for _, l := range p.links {
		counts.add(l.Counts)
	}
	return counts
}

// noteUnmatched records that a message of this cost has begun (1) or ceased (-1) to wait.
func (p *Peer) noteUnmatched(change, cost int) {
	p.tally.unmatched.add(change, cost)
	p.e.tally.unmatched.add(change, cost)
}

// noteCreditStall counts once for each grant that runs out.
func (p *Peer) noteCreditStall() {
	if !p.stalled {
		p.stalled = true
		p.tally.creditStalls++
		p.e.tally.creditStalls++
	}
}
