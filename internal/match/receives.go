package match

import (
	"cmp"
	"slices"
)

const maxSpareTables = 8

// Receives is the queue of posted receives. A message costs one lookup for each
// different set of wildcards among those that have been passed over.
type Receives[T any] struct {
	len    int
	fresh  list[T] // never passed over; all younger than any in a table
	tables []*table[T]
	spare  []*table[T]

	// For Within. An index holds every hashed receive or, until it is needed, none.
	indexes [2]table[T]

	// These tell quickly that the tables hold nothing for a message.
	spaces    uint64   // a bit for each Space in them, by its low bits
	unclaimed Envelope // the last that was looked for in vain
}

// Len counts the receives.
func (r *Receives[T]) Len() int { return r.len }

// Add queues a receive that is younger than all the others.
func (r *Receives[T]) Add(e *Entry[T]) {
	back := r.fresh.back
	if back != nil {
		back.links[0].next = e
	} else {
		r.fresh.front = e
	}
	r.fresh.back, e.links[0].prev, e.links[0].next, e.queued = e, back, nil, true
	r.len++
}

// Restore puts a receive back in its old place.
func (r *Receives[T]) Restore(e *Entry[T]) {
	for old := r.fresh.front; old != nil && old.Order < e.Order; old = r.fresh.front {
		r.fresh.remove(old, 0)
		r.hash(old)
	}
	r.hash(e)
	e.queued = true
	r.len++
}

// Front returns the oldest receive that has never been passed over, or nil.
func (r *Receives[T]) Front() *Entry[T] { return r.fresh.front }

// Unclaimed reports whether a message is known to match none that has been passed
// over. If it also matches Front, PopFront does what Take would, and all three inline.
func (r *Receives[T]) Unclaimed(envelope Envelope) bool {
	return r.spaces>>(envelope.Space%64)&1 == 0 || envelope == r.unclaimed
}

// PopFront removes what Front returned.
func (r *Receives[T]) PopFront() {
	e := r.fresh.front
	r.fresh.front, e.queued = e.links[0].next, false
	if r.fresh.front == nil {
		r.fresh.back = nil
	}
	r.len--
}

// Take removes and returns the oldest receive that matches, or nil.
func (r *Receives[T]) Take(envelope Envelope) *Entry[T] {
	e := r.Oldest(envelope)
	if e != nil {
		r.Remove(e)
	}
	return e
}

// Claims reports whether Take would return a receive.
func (r *Receives[T]) Claims(envelope Envelope) bool { return r.Oldest(envelope) != nil }

// Oldest finds the oldest receive that matches, or nil, and hashes those that it passes over.
func (r *Receives[T]) Oldest(envelope Envelope) *Entry[T] {
	if e := r.oldestHashed(envelope); e != nil {
		return e
	}
	for e := r.fresh.front; e != nil; e = r.fresh.front {
		if e.Matches(envelope) {
			return e
		}
		r.fresh.remove(e, 0)
		r.hash(e)
	}
	return nil
}

func (r *Receives[T]) oldestHashed(envelope Envelope) (oldest *Entry[T]) {
	if r.Unclaimed(envelope) {
		return nil
	}
	for _, t := range r.tables {
		if e := t.oldest(envelope); e != nil && (oldest == nil || e.Order < oldest.Order) {
			oldest = e
		}
	}
	if oldest == nil {
		r.unclaimed = envelope
	}
	return oldest
}

// Remove takes a queued receive out.
func (r *Receives[T]) Remove(e *Entry[T]) {
	t := e.table
	e.queued, e.table = false, nil
	r.len--
	if t == nil {
		r.fresh.remove(e, 0)
		return
	}
	for i := range r.indexes {
		if index := &r.indexes[i]; index.len > 0 {
			index.remove(e)
		}
	}
	t.remove(e)
	if t.len == 0 {
		i := slices.Index(r.tables, t)
		r.tables = slices.Delete(r.tables, i, i+1)
		if len(r.tables) == 0 {
			r.spaces = 0
		}
		if len(r.spare) < maxSpareTables {
			r.spare = append(r.spare, t)
		}
	}
}

// Within returns the oldest receive in a scope, or nil. It hashes the fresh receives
// first, since PopFront has no time for an index.
func (r *Receives[T]) Within(s Scope) *Entry[T] {
	if r.len == 0 {
		return nil
	}
	for e := r.fresh.front; e != nil; e = r.fresh.front {
		r.fresh.remove(e, 0)
		r.hash(e)
	}
	i := 0
	if s.shape.anySource {
		i = 1
	}
	index := &r.indexes[i]
	if index.len == 0 {
		index.shape, index.via = s.shape, 1+i
		for _, e := range r.All() {
			index.insert(e)
		}
	}
	return index.oldest(s.envelope)
}

// All lists the receives, oldest first.
func (r *Receives[T]) All() []*Entry[T] {
	var all []*Entry[T]
	for _, t := range r.tables {
		for i := range t.buckets {
			all = t.buckets[i].appendTo(all, 0)
		}
	}
	slices.SortFunc(all, func(a, b *Entry[T]) int { return cmp.Compare(a.Order, b.Order) })
	return r.fresh.appendTo(all, 0)
}

func (r *Receives[T]) hash(e *Entry[T]) {
	r.spaces |= 1 << (e.Space % 64)
	if e.Matches(r.unclaimed) {
		r.unclaimed = Envelope{} // no message has that Source
	}
	e.table = r.tableFor(e.shape())
	e.table.insert(e)
	for i := range r.indexes {
		if index := &r.indexes[i]; index.len > 0 {
			index.insert(e)
		}
	}
}

func (r *Receives[T]) tableFor(s shape) *table[T] {
	for _, t := range r.tables {
		if t.shape == s {
			return t
		}
	}
	var t *table[T]
	if last := len(r.spare) - 1; last >= 0 {
		t, r.spare = r.spare[last], r.spare[:last]
	} else {
		t = new(table[T])
	}
	t.shape = s
	r.tables = append(r.tables, t)
	return t
}
