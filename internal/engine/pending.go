package engine

import (
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/internal/credit"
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
	e.acquire()
	defer e.mu.Unlock()
	var list pendingList
	for _, entry := range e.receives.All() {
		reason := "a matching message"
		if p := entry.Value.peer; p != nil {
			reason = p.orAPath(reason)
		}
		list.add(entry.Value, reason)
	}
	for _, entry := range e.probes.All() {
		list = append(list, Pending{
			Kind: "probe", Peer: entry.Value.from, Tagged: true, Space: entry.Space, Tag: entry.Tag, Ignore: entry.Ignore, WaitsFor: "a matching message",
		})
	}
	for _, entry := range e.messages.All() {
		m := entry.Value
		list = append(list, Pending{
			Kind: "message", Peer: m.from, Tagged: true, Space: entry.Space, Tag: entry.Tag, Len: m.size, WaitsFor: "a matching receive",
		})
	}
	for _, p := range e.peerList {
		p.listPending(&list)
	}
	list.addAll(&e.arrivals.acceptors, "a peer to connect")
	list.addAll(&e.queueWaits, "a request in its queue to end")
	list.addAll(&e.lookups, "the host and port to answer")
	list.addAll(&e.closingRegions, "a direct copy into the region to stop")
	list.addAll(&e.drained, "every peer to close")
	return list
}

type pendingList []Pending

func (l *pendingList) add(o *op, reason string) {
	entry := Pending{Kind: opNames[o.kind], Peer: o.peer, Len: max(len(o.buf), o.memory.size), WaitsFor: reason}
	switch m := o.transfer.message; {
	case m != nil:
		entry.Peer, entry.Tagged, entry.Space, entry.Tag = m.from, true, m.entry.Space, m.entry.Tag
	case o.kind == sendOp:
		entry.Tagged, entry.Space, entry.Tag = true, o.entry.Space, o.entry.Tag
	case o.kind == recvOp || o.kind == claimOp:
		entry.Tagged, entry.Space, entry.Tag, entry.Ignore = true, o.entry.Space, o.entry.Tag, o.entry.Ignore
	}
	*l = append(*l, entry)
}

func (l *pendingList) addAll(q *opQueue, reason string) {
	for i := range q.line.Len() {
		if r := q.line.At(i); r.pending() {
			l.add(r.op, reason)
		}
	}
}

func (p *Peer) listPending(list *pendingList) {
	for o := range p.inbound.All() {
		reason := fmt.Sprintf("the last %d bytes", o.memory.size-max(o.transfer.pulled, o.transfer.arrived.Prefix()))
		if o.cancelled != nil && o.transfer.reading > 0 {
			reason = "the direct copy to stop, since it was cancelled"
		}
		list.add(o, p.orAPath(reason))
	}
	for o := range p.outbound.All() {
		if o.transfer.theirs != 0 {
			list.add(o, p.orAPath("the peer to take the rest of its bytes"))
		} else if o.kind == sendOp {
			list.add(o, p.orAPath("the peer to receive it"))
		}
	}
	for r := range p.requests.All() {
		if o := r.op; r.pending() && (o.transfer.id == 0 || o.kind == writeOp && o.transfer.theirs == 0) {
			list.add(o, p.orAPath("the peer to answer"))
		}
	}
	list.addAll(&p.queued, p.orAPath(p.whySendsWait()))
	list.addAll(&p.waitingAccesses, p.orAPath("earlier accesses to be answered"))
	list.addAll(&p.flushes, p.orAPath("the peer to acknowledge; is it stopped?"))
	list.addAll(&p.connects, p.orAPath("the handshake"))
	list.addAll(&p.closers, p.orAPath("the peer to take what was sent"))
}

func (p *Peer) whySendsWait() string {
	switch o := p.queued.front(); {
	case o == nil:
		return ""
	case p.wallet.Tight() && !p.wallet.CanAnnounce():
		return "credit: the peer has left too many of our messages unreceived"
	case !p.wallet.CanSend(credit.Cost(min(len(o.buf), p.eagerLimit))) && !p.wallet.Tight():
		return "credit, which the peer has yet to renew; is it stopped?"
	case p.outbound.Len() >= maxTransfers:
		return "earlier sends to be received"
	}
	return "room on the path, which the peer has yet to drain; is it stopped?"
}

// orAPath returns the reason, unless the want of a path comes before it.
func (p *Peer) orAPath(reason string) string {
	if p.anyWorking {
		return reason
	}
	var failures []string
	for _, route := range p.plan.Routes() {
		if route.Err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", route, route.Err))
		}
	}
	reason = "a working path"
	if !p.connected {
		reason = "the peer to answer our call"
	}
	if len(failures) == 0 {
		return reason
	}
	return reason + " (" + strings.Join(failures[:min(len(failures), 4)], "; ") + ")"
}
