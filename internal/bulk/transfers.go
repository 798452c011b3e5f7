// Package bulk moves large runs of bytes between two peers, apart from the ordered stream
// and over every active connection. It does not know whether a transfer serves a message
// or a one-sided operation.
//
// The side that has the bytes makes an [Outgoing] and tells the other its id. That side
// starts an [Incoming], which reads the bytes directly if it has keys (pull.go) or can get them (expose.go), and
// otherwise asks for them in chunks (push.go).
//
// A provider copies the bytes in jobs, which run without the lock and hold their transfer's
// memory meanwhile (hold.go). Memory that is slow to come is paged in by jobs too (paging.go).
package bulk

import (
	"iter"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

// MaxOutgoing is how many transfers may be offered to one peer at once.
const MaxOutgoing = 1 << 18

// Shared is what all of an endpoint's Transfers have in common.
type Shared struct {
	Copies int // direct ones, whose buffers a provider holds

	parts    [provider.MaxParts][]byte // of the latest chunk that was lent or landed
	loans    freelist.List[Loan]
	pagers   freelist.List[pager]
	exposers freelist.List[exposer]
}

// forgetParts lets go of the program's memory.
func (s *Shared) forgetParts() {
	for i := 0; i < len(s.parts) && s.parts[i] != nil; i++ {
		s.parts[i] = nil
	}
}

// Transfers are those with one peer.
type Transfers struct {
	shared *Shared
	budget *credit.Receiver
	host   *failover.Host
	stream *failover.Stream
	paths  *failover.Paths
	task   *schedule.Task

	outgoing slots.Table[*Outgoing]
	incoming slots.Table[*Incoming]
	pusher   pusher
	puller   puller
	unasked  unasked
	tuner    tuner
	failures int // of connections

	// MovedAt is when the peer last took some of our bytes.
	MovedAt time.Duration
}

// Init prepares the transfers.
func (t *Transfers) Init(shared *Shared, budget *credit.Receiver, host *failover.Host, stream *failover.Stream, paths *failover.Paths, task *schedule.Task) {
	t.shared, t.budget, t.host, t.stream, t.paths, t.task = shared, budget, host, stream, paths, task
	t.pusher.t, t.puller.t = t, t
}

// Len counts the transfers each way.
func (t *Transfers) Len() (incoming, outgoing int) { return t.incoming.Len(), t.outgoing.Len() }

// Outgoing visits the offered transfers. They may end meanwhile.
func (t *Transfers) Outgoing() iter.Seq[*Outgoing] { return t.outgoing.All() }

// Incoming visits those that are being filled. They may end meanwhile.
func (t *Transfers) Incoming() iter.Seq[*Incoming] { return t.incoming.All() }

// Flush starts as many direct copies and chunks as the connections have room for.
func (t *Transfers) Flush() {
	if t.puller.queue.Len() > 0 {
		t.puller.run()
	}
	if t.pusher.backlog > 0 {
		t.pusher.run()
	}
}

// Backlog gives the bytes that have been asked for and are yet to be sent: as counted, and as
// the queues add up. They are equal.
func (t *Transfers) Backlog() (counted, queued int) {
	for _, q := range []*fifo.Queue[span]{&t.pusher.again, &t.pusher.fresh} {
		for i := range q.Len() {
			queued += q.At(i).length
		}
	}
	return t.pusher.backlog, queued
}

// Release frees what the transfers of an ended peer grew to hold, except for
// copies that have yet to stop.
func (t *Transfers) Release() {
	t.dropEarly(func(earlyChunk) bool { return true })
	t.unasked = unasked{}
	t.outgoing, t.pusher = slots.Table[*Outgoing]{}, pusher{t: t}
	if t.incoming.Len() == 0 {
		t.incoming, t.puller = slots.Table[*Incoming]{}, puller{t: t}
	}
}

// A span is some bytes of a transfer.
type span struct {
	source, target uint64 // the two sides' ids for the transfer
	offset, length int
	requeued       bool // it is in flight on a suspect connection, and also going by another
}

// names reports whether a ChunkAck is for a chunk that was this span.
func (s *span) names(h *wire.Header) bool {
	if h.Flags == wire.Unasked {
		return s.target == unaskedTarget && s.source == h.A && uint64(s.offset) == h.B
	}
	return s.target == h.A && uint64(s.offset) == h.B
}

// advance takes n bytes off the front, and reports whether none is left.
func (s *span) advance(n int) bool {
	s.offset, s.length = s.offset+n, s.length-n
	return s.length == 0
}
