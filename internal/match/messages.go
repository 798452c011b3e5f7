package match

import "math/bits"

const (
	// maxIndexes is how many sets of wildcards can be searched for at full speed.
	// Each costs every waiting message two pointers.
	maxIndexes = 4

	// shortWalk is how far a search goes before it is worth building an index.
	shortWalk = 8
)

// Messages is the queue of messages that have no receive yet.
type Messages[T any] struct {
	arrived list[T]
	len     int

	// An index holds every message or, while it is not in use, none.
	indexes  [maxIndexes]table[T]
	lastUsed [maxIndexes]uint64
	searches uint64
}

// Add queues a message at the place that its Order gives it.
func (m *Messages[T]) Add(e *Entry[T]) {
	m.arrived.insert(e, 0)
	e.queued = true
	m.len++
	for i := range m.indexes {
		if t := &m.indexes[i]; t.len > 0 {
			t.insert(e)
		}
	}
}

// Remove takes a queued message out.
func (m *Messages[T]) Remove(e *Entry[T]) {
	m.arrived.remove(e, 0)
	e.queued = false
	m.len--
	for i := range m.indexes {
		if t := &m.indexes[i]; t.len > 0 {
			t.remove(e)
		}
	}
}

// Empty reports whether no message waits.
func (m *Messages[T]) Empty() bool { return m.arrived.front == nil }

// Find returns the oldest message that matches, or nil.
func (m *Messages[T]) Find(p *Pattern) *Entry[T] {
	if front := m.arrived.front; front == nil || p.Matches(front.Envelope) {
		return front
	}
	return m.search(p.shape(), p.Envelope)
}

// Within returns the oldest message in a scope, or nil.
func (m *Messages[T]) Within(s Scope) *Entry[T] { return m.search(s.shape, s.envelope) }

// All lists the messages, oldest first.
func (m *Messages[T]) All() []*Entry[T] { return m.arrived.appendTo(nil, 0) }

func (m *Messages[T]) search(s shape, envelope Envelope) *Entry[T] {
	m.searches++
	stalest := 0
	for i := range m.indexes {
		t := &m.indexes[i]
		if t.len == 0 {
			m.lastUsed[i] = 0
		} else if t.shape == s {
			m.lastUsed[i] = m.searches
			return t.oldest(envelope)
		}
		if m.lastUsed[i] < m.lastUsed[stalest] {
			stalest = i
		}
	}
	e := m.arrived.front
	for range shortWalk {
		if e == nil || s.key(e.Envelope) == s.key(envelope) {
			return e
		}
		e = e.links[0].next
	}
	m.lastUsed[stalest] = m.searches
	return m.rebuild(stalest, s).oldest(envelope)
}

func (m *Messages[T]) rebuild(i int, s shape) *table[T] {
	t := &m.indexes[i]
	if len(t.buckets) < m.len {
		t.buckets = make([]list[T], 1<<bits.Len(uint(m.len-1)))
	} else if t.len > 0 {
		clear(t.buckets)
	}
	t.shape, t.via, t.len = s, 1+i, 0
	for e := m.arrived.front; e != nil; e = e.links[0].next {
		t.insert(e)
	}
	return t
}
