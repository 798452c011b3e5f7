package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/match"
)

// A probe waits for a message to be left waiting. It is not an op, since nobody
// should spin or hurry on its account.
type probe struct {
	entry   match.Entry[*probe]
	from    *Peer
	status  Status
	err     error
	role    Role
	receipt receipt
	done    chan struct{}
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
	m := e.findMessage(&pattern)
	if m == nil {
		e.poll()
		m = e.findMessage(&pattern)
	}
	if m == nil {
		return Status{}, false
	}
	return m.status(), true
}

// Probe is Peek that waits.
func (e *Endpoint) Probe(ctx context.Context, role Role, s Selector) (Status, error) {
	b := e.startProbe(role, s, ctx.Err())
	select {
	case <-b.done:
	case <-ctx.Done():
		e.acquire()
		defer e.mu.Unlock()
		if b.entry.Queued() {
			e.probes.Remove(&b.entry)
			b.fail(ctx.Err())
		}
	}
	b.receipt.sign()
	return b.status, b.err
}

func (e *Endpoint) startProbe(role Role, s Selector, refusal error) *probe {
	e.lock()
	defer e.unlock()
	b := &probe{from: s.From, role: role, done: make(chan struct{})}
	if s.From != nil && s.From.e != e {
		b.from, refusal = nil, errForeignPeer
	}
	if refusal != nil {
		b.fail(refusal)
		return b
	}
	e.order++
	b.entry.Pattern, b.entry.Order, b.entry.Value = s.pattern(), e.order, b
	if m := e.findMessage(&b.entry.Pattern); m != nil {
		b.succeed(m)
	} else if err := e.whyNoneCanCome(b.from, s.Space); err != nil {
		b.fail(err)
	} else if e.probes.Add(&b.entry); b.from != nil {
		b.from.start()
	}
	return b
}

func (b *probe) succeed(m *message) {
	b.status = m.status()
	close(b.done)
}

func (b *probe) fail(cause error) {
	b.err, b.receipt = opError("probe", b.from, cause), b.from.receiptFor(b.role, cause)
	close(b.done)
}

// answerProbes tells of a message that has begun to wait.
func (e *Endpoint) answerProbes(m *message) {
	for entry := e.probes.Take(m.entry.Envelope); entry != nil; entry = e.probes.Take(m.entry.Envelope) {
		entry.Value.succeed(m)
	}
}

type probeEntry = match.Entry[*probe]

// failProbes fails those that next gives, until it gives nil.
func (e *Endpoint) failProbes(next func() *probeEntry, cause error) {
	for entry := next(); entry != nil; entry = next() {
		e.probes.Remove(entry)
		entry.Value.fail(cause)
	}
}
