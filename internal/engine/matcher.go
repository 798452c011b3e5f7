package engine

import (
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A matcher holds an endpoint's posted receives, waiting messages and probes.
type matcher struct {
	e        *Endpoint
	order    uint64 // of the latest receive or message
	spaces   openSpaces
	receives match.Receives[*op]
	messages match.Messages[*message]
	probes   match.Receives[*probe]
	discards match.Receives[*op]

	freeMessages freelist.List[message]
	freeFetches  freelist.List[fetch]
	scratch      resolveScratch
}

// describe fills in what a receive matches, and its place in the order.
func (m *matcher) describe(o *op, s Selector) {
	m.order++
	entry, source := &o.entry, uint64(match.AnySource)
	if s.From != nil {
		source = s.From.session.Ours
	}
	entry.Space, entry.Tag, entry.Ignore, entry.Source, entry.Order = s.Space, s.Tag, s.Ignore, source, m.order
}

// post starts a receive or a claim, unless it is to fail with refusal.
func (m *matcher) post(o *op, role Role, s Selector, refusal error) {
	p := s.From
	o.role, o.unusual = role, o.unusual || !memory.InHeap(o.buf)
	if p != nil && p.e != m.e {
		o.peer, refusal = nil, errForeignPeer
	}
	if refusal != nil {
		o.finish(refusal)
		return
	}
	m.describe(o, s)
	if m.match(o) {
		return
	}
	if m.receives.Len() >= maxReceives {
		o.finish(errTooManyReceives)
		return
	}
	m.receives.Add(&o.entry)
	if p != nil && !p.paths.Connector.Started() {
		p.start()
	}
}

// match gives a receive the oldest message that it matches, or fails it if none can
// come. It reports false if it could do neither.
func (m *matcher) match(o *op) bool {
	if found := m.find(&o.entry.Pattern); found != nil {
		m.messages.Remove(&found.entry)
		found.deliver(o, nil)
		return true
	}
	err := m.whyNoneCanCome(o.peer, o.entry.Space)
	if err != nil {
		o.failReceive(err)
	}
	return err != nil
}

// whyNoneCanCome is nil while a message may yet come from the peer or, for nil, from any.
func (m *matcher) whyNoneCanCome(p *Peer, space uint64) error {
	switch {
	case m.e.closing || !m.spaces.isOpen(space):
		return errs.ErrClosed
	case p != nil:
		return p.in.err
	}
	return nil
}

// find returns the oldest waiting message that matches. One whose bytes were lost with
// its sender fails a receive from that sender, rather than leave a silent gap, but
// receives from anyone carry on past it.
func (m *matcher) find(pattern *match.Pattern) *message {
	for {
		entry := m.messages.Find(pattern)
		if entry == nil {
			return nil
		}
		if entry.Value.lost == nil || pattern.Source != match.AnySource {
			return entry.Value
		}
		m.drop(entry.Value)
	}
}

// offer gives a message to the oldest receive that matches, or else lets it wait for one.
func (m *matcher) offer(arrived *message, receive *match.Entry[*op]) {
	if receive != nil {
		arrived.deliver(receive.Value, nil)
		return
	}
	switch discard := m.discards.Oldest(arrived.entry.Envelope); {
	case discard != nil:
		arrived.discard(discard.Value)
	case m.spaces.isOpen(arrived.entry.Space):
		m.messages.Add(&arrived.entry)
		for b := m.probes.Take(arrived.entry.Envelope); b != nil; b = m.probes.Take(arrived.entry.Envelope) {
			b.Value.succeed(arrived)
		}
	default:
		arrived.decline()
	}
}

func (m *matcher) drop(waiting *message) {
	m.messages.Remove(&waiting.entry)
	waiting.free()
}

func (m *matcher) dropFrom(p *Peer) {
	for p.in.unmatched.Messages > 0 {
		entry := m.messages.Within(match.Source(p.session.Ours))
		if entry == nil {
			return // the rest are claimed, or being fetched
		}
		m.drop(entry.Value)
	}
}

func (m *matcher) dropAll() {
	for _, entry := range m.messages.All() {
		m.drop(entry.Value)
	}
}

func (m *matcher) fail(receive *match.Entry[*op], cause error) {
	m.receives.Remove(receive)
	receive.Value.failReceive(cause)
}

func (m *matcher) failProbe(b *match.Entry[*probe], cause error) {
	m.probes.Remove(b)
	b.Value.fail(cause)
}

// failWithin fails the receives, probes and discards of one source or space.
func (m *matcher) failWithin(scope match.Scope, cause error) {
	for b := m.probes.Within(scope); b != nil; b = m.probes.Within(scope) {
		m.failProbe(b, cause)
	}
	for discard := m.discards.Within(scope); discard != nil; discard = m.discards.Within(scope) {
		discard.Value.owner.cancel(discard.Value, cause)
	}
	for receive := m.receives.Within(scope); receive != nil; receive = m.receives.Within(scope) {
		m.fail(receive, cause)
	}
}

func (m *matcher) failAll(cause error) {
	for _, b := range m.probes.All() {
		m.failProbe(b, cause)
	}
	for _, discard := range m.discards.All() {
		discard.Value.owner.cancel(discard.Value, cause)
	}
	for _, receive := range m.receives.All() {
		m.fail(receive, cause)
	}
}
