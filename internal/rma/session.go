package rma

import (
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Session is the one-sided operations between this endpoint and one peer, both ways.
type Session struct {
	Initiator Initiator
	Target    Target
	Totals    Totals

	domain    *Domain
	host      *failover.Host
	stream    *failover.Stream
	paths     *failover.Paths
	transfers *bulk.Transfers
	task      *schedule.Task
	credit    *credit.Sender // for notices
	inbox     Inbox
}

// Init prepares the session.
func (s *Session) Init(domain *Domain, host *failover.Host, stream *failover.Stream, paths *failover.Paths, transfers *bulk.Transfers, task *schedule.Task) {
	s.domain, s.host, s.stream, s.paths, s.transfers, s.task = domain, host, stream, paths, transfers, task
	s.Initiator.s, s.Target.s = s, s
}

// CarryNotices follows Init.
func (s *Session) CarryNotices(credit *credit.Sender, inbox Inbox) { s.credit, s.inbox = credit, inbox }

// OnFrame takes a sequenced frame of any kind from Load on.
func (s *Session) OnFrame(h *wire.Header, body []byte) error {
	switch h.Kind {
	case wire.Load, wire.Store, wire.Atomic, wire.Vector, wire.Get, wire.Put:
		return s.Target.onRequest(h, body)
	case wire.Extents:
		return s.Target.onExtents(body)
	case wire.Done:
		s.Target.onDone(h)
		return nil
	case wire.Result:
		return s.Initiator.onResult(h, body)
	case wire.Borrow, wire.Lease, wire.Unlease:
		return s.onLease(h, body)
	case wire.Fence:
		return s.Target.onFence(h, body)
	}
	return h.Kind.Unexpected()
}

// ConnClosed ends a connection's leases. It does not leave those for writing to the
// provider's Close, since a Fence that finds the connection gone could be answered before that.
func (s *Session) ConnClosed(c *failover.Conn) {
	for key := range s.Target.lent[c] {
		if key.writing {
			s.Target.revoke(c, key)
		}
	}
	delete(s.Target.lent, c)
	delete(s.Initiator.borrowed, c)
}

// Release frees what the session with an ended peer grew to hold.
func (s *Session) Release() {
	s.Initiator = Initiator{s: s, err: s.Initiator.err}
	s.Target.extents, s.Target.lent = nil, nil
	if len(s.Target.serving) == 0 {
		s.Target.serving = nil
	}
}

// keyFrame starts a frame that names a region.
func (s *Session) keyFrame(kind wire.Kind, key Key) (wire.Header, []byte) {
	return wire.Header{Kind: kind, B: key.ID}, append(s.host.Scratch(), key.Secret[:]...)
}

func readKey(h *wire.Header, r *wire.Reader) Key {
	key := Key{ID: h.B}
	r.Fill(key.Secret[:])
	return key
}
