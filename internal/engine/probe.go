package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/match"
)

// A probe waits for a message to be left waiting. It is not an op, since nobody
// should spin or hurry on its account.
type probe struct {
	entry match.Entry[*probe]
	from  *Peer
	role  Role
	done  chan struct{}
	completion
}

// Peek describes the message that a receive would take now.
func (e *Endpoint) Peek(s Selector) (Status, bool) {
	e.lock()
	defer e.unlock()
	if s.From != nil && s.From.e != e {
		return Status{}, false
	}
	if s.From != nil {
		s.From.start()
	}
	pattern := s.pattern()
	m := e.matcher.find(&pattern)
	if m == nil {
		e.pollAndWork(nil)
		m = e.matcher.find(&pattern)
	}
	if m == nil {
		return Status{}, false
	}
	return m.status(), true
}

// Probe is Peek that waits.
func (e *Endpoint) Probe(ctx context.Context, role Role, s Selector) (Status, error) {
	b := &probe{from: s.From, role: role, done: make(chan struct{})}
	e.lock()
	e.matcher.postProbe(b, s, ctx.Err())
	e.unlock()
	select {
	case <-b.done:
	case <-ctx.Done():
		e.lock()
		defer e.unlock()
		if b.entry.Queued() {
			e.matcher.failProbe(&b.entry, e.withBlockedPeer(b.from, ctx.Err()))
		}
	}
	b.handOver()
	return b.status, b.err
}

func (m *matcher) postProbe(b *probe, s Selector, refusal error) {
	if s.From != nil && s.From.e != m.e {
		b.from, refusal = nil, errForeignPeer
	}
	if refusal != nil {
		b.fail(refusal)
		return
	}
	m.order++
	b.entry.Pattern, b.entry.Order, b.entry.Value = s.pattern(), m.order, b
	if found := m.find(&b.entry.Pattern); found != nil {
		b.succeed(found)
		return
	}
	if err := m.whyNoneCanCome(b.from, s.Space); err != nil {
		b.fail(err)
		return
	}
	m.probes.Add(&b.entry)
	if b.from != nil {
		b.from.start()
	}
}

func (b *probe) succeed(m *message) {
	b.status = m.status()
	close(b.done)
}

func (b *probe) fail(cause error) {
	b.err, b.receipt = opError("probe", b.from, cause), receiptFor(b.from, b.role, cause)
	close(b.done)
}
