// Package match pairs messages with receives, oldest first, in constant time
// however many of either are waiting.
//
// Most programs receive in the order that they send, so both queues look at
// their front before anything else, and hash only the entries that they had to
// pass over. Patterns with the same wildcards share a hash table.
package match

// An Envelope is what a message is matched by.
type Envelope struct {
	Space, Tag uint64
	Source     uint64
}

// AnySource is the Source of a Pattern that takes every sender.
const AnySource = 0

// A Pattern is what a receive asks for.
type Pattern struct {
	Envelope
	Ignore uint64 // bits of Tag that need not agree
}

// Matches reports whether a receive with this pattern may take the message.
func (p *Pattern) Matches(e Envelope) bool {
	return p.Space == e.Space && (p.Tag^e.Tag)&^p.Ignore == 0 && (p.Source == e.Source || p.Source == AnySource)
}

// A shape is the wildcards of a pattern.
type shape struct {
	ignore              uint64
	anySource, anySpace bool
}

// A Scope is all that concerns one source, or one space.
type Scope struct {
	shape    shape
	envelope Envelope
}

// Source is the scope of a sender's messages, and of the receives that name it.
func Source(id uint64) Scope {
	return Scope{shape{ignore: ^uint64(0), anySpace: true}, Envelope{Source: id}}
}

// Space is the scope of a space.
func Space(id uint64) Scope {
	return Scope{shape{ignore: ^uint64(0), anySource: true}, Envelope{Space: id}}
}

func (p *Pattern) shape() shape { return shape{ignore: p.Ignore, anySource: p.Source == AnySource} }

// key blanks what the shape disregards, so that matching becomes equality.
func (s shape) key(e Envelope) Envelope {
	e.Tag &^= s.ignore
	if s.anySource {
		e.Source = AnySource
	}
	if s.anySpace {
		e.Space = 0
	}
	return e
}

// An Entry is embedded in whatever waits in a queue, so queueing allocates
// nothing. Its fields must not change while it is queued.
type Entry[T any] struct {
	Pattern        // a message leaves Ignore zero
	Order   uint64 // rises with each new entry
	Value   T

	queued bool
	links  [1 + maxIndexes]link[T]
	table  *table[T] // for a receive that has been hashed
}

// Queued reports whether the entry is in a queue.
func (e *Entry[T]) Queued() bool { return e.queued }

type link[T any] struct{ prev, next *Entry[T] }

// A list threads entries by Order, through the links that its caller names.
type list[T any] struct{ front, back *Entry[T] }

// insert takes constant time, unless the entry is returning to an old place.
func (l *list[T]) insert(e *Entry[T], via int) {
	var next *Entry[T]
	prev := l.back
	for prev != nil && prev.Order > e.Order {
		next, prev = prev, prev.links[via].prev
	}
	e.links[via] = link[T]{prev, next}
	if prev == nil {
		l.front = e
	} else {
		prev.links[via].next = e
	}
	if next == nil {
		l.back = e
	} else {
		next.links[via].prev = e
	}
}

func (l *list[T]) remove(e *Entry[T], via int) {
	prev, next := e.links[via].prev, e.links[via].next
	e.links[via] = link[T]{}
	if l.front == e {
		l.front, prev = next, nil // PopFront leaves the new front's link stale
	} else {
		prev.links[via].next = next
	}
	if next == nil {
		l.back = prev
	} else {
		next.links[via].prev = prev
	}
}

func (l *list[T]) appendTo(entries []*Entry[T], via int) []*Entry[T] {
	for e := l.front; e != nil; e = e.links[via].next {
		entries = append(entries, e)
	}
	return entries
}
