package engine

import (
	"cmp"
	"fmt"

	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/rma"
)

// A Pending is an operation that has not ended, or a message that has no receive.
type Pending struct {
	Kind               string
	Peer               *Peer // nil: any, or none
	Tagged             bool  // the next three count
	Space, Tag, Ignore uint64
	Len                int
	WaitsFor           string
}

// Pending lists all that waits, and why: receives, then messages, then peer by peer.
func (e *Endpoint) Pending() []Pending {
	e.lock()
	defer e.unlock()
	var list pendingList
	for _, entry := range e.matcher.receives.All() {
		o := entry.Value
		list.add(tagged(opNames[o.kind], o.peer, entry.Pattern, o.length()), "a matching message")
	}
	for _, entry := range e.matcher.discards.All() {
		list.add(tagged("discard", entry.Value.peer, entry.Pattern, 0), "its cancellation")
	}
	for _, entry := range e.matcher.probes.All() {
		list.add(tagged("probe", entry.Value.from, entry.Pattern, 0), "a matching message")
	}
	for _, entry := range e.matcher.messages.All() {
		m := tagged("message", entry.Value.from, entry.Pattern, entry.Value.size)
		m.WaitsFor = "a matching receive"
		list = append(list, m)
	}
	for _, p := range e.peers.list {
		list.addPeer(p)
	}
	list.addAll(&e.arrivals.acceptors, "a peer to connect")
	list.addAll(&e.queueWaits, "a request in its queue to end")
	list.addAll(&e.lookups, "the host and port to answer")
	list.addAll(&e.closingRegions, "a copy that uses the region to stop")
	list.addAll(&e.drain.waiters, "the peers that connected here to close")
	list.addAll(&e.drained, "every peer to close")
	return list
}

func tagged(kind string, p *Peer, pattern match.Pattern, length int) Pending {
	return Pending{Kind: kind, Peer: p, Tagged: true, Space: pattern.Space, Tag: pattern.Tag, Ignore: pattern.Ignore, Len: length}
}

func (o *op) describe() Pending {
	if o.kind == sendOp {
		return tagged("send", o.peer, match.Pattern{Envelope: o.entry.Envelope}, o.length())
	}
	return Pending{Kind: opNames[o.kind], Peer: o.peer, Len: o.status.Size}
}

func describeAccess(a *rma.Access) Pending {
	if long, ok := a.Request().(*longBatch); ok {
		return long.op.describe()
	}
	return (*op)(a.Request().(*accessOp)).describe()
}

type pendingList []Pending

// add gives the reason, unless the want of a path comes before it.
func (l *pendingList) add(entry Pending, reason string) {
	entry.WaitsFor = reason
	if entry.Peer != nil {
		entry.WaitsFor = cmp.Or(entry.Peer.paths.WhyNoPath(), reason)
	}
	*l = append(*l, entry)
}

func (l *pendingList) addAll(q *opQueue, reason string) {
	for i := range q.line.Len() {
		if r := q.line.At(i); r.pending() {
			l.add(r.op.describe(), reason)
		}
	}
}

func (l *pendingList) addPeer(p *Peer) {
	for x := range p.transfers.Incoming() {
		entry, reason := Pending{Kind: "serve", Peer: p, Len: x.Size()}, fmt.Sprintf("the last %d bytes", x.Missing())
		switch target := x.Target.(type) {
		case *fetch:
			if target.op == nil {
				continue // it is listed as a message
			}
			entry = tagged("receive", p, target.message.entry.Pattern, target.op.length())
		case *rma.Access:
			entry = describeAccess(target)
		}
		if x.Stopping() {
			reason = "a copy to stop, since it was cancelled"
		}
		l.add(entry, reason)
	}
	for x := range p.transfers.Outgoing() {
		entry, reason := Pending{Kind: "serve", Peer: p, Len: x.Size()}, "the peer to take the rest of its bytes"
		switch source := x.Source.(type) {
		case *announcement:
			entry = source.op.describe()
		case *rma.Access:
			entry = describeAccess(source)
		}
		if x.Wanted() {
			l.add(entry, reason)
		} else if entry.Tagged {
			l.add(entry, "the peer to receive it")
		}
	}
	l.addAll(&p.out.corked, "earlier bytes of a stream to leave")
	l.addAll(&p.out.queued, p.out.whySendsWait())
	p.rma.Initiator.VisitWaiting(func(a *rma.Access, waitsFor string) { l.add(describeAccess(a), waitsFor) })
	l.addAll(&p.out.flushes, "the peer to acknowledge; is it stopped?")
	l.addAll(&p.connects, "the handshake")
	l.addAll(&p.closer.waiters, "the peer to take what was sent")
}

func (s *sender) whySendsWait() string {
	_, offered := s.p.transfers.Len()
	switch o := s.queued.front(); {
	case o == nil:
		return ""
	case s.credit.Tight() && !s.credit.CanAnnounce():
		return "credit: the peer has left too many of our messages unreceived"
	case !s.credit.CanSend(credit.Cost(min(o.length(), s.p.paths.EagerLimit))) && !s.credit.Tight():
		return "credit, which the peer has yet to renew; is it stopped?"
	case offered >= bulk.MaxOutgoing:
		return "earlier sends to be received"
	}
	return "room on the path, which the peer has yet to drain; is it stopped?"
}
