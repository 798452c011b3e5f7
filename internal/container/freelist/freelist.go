// Package freelist recycles records, so that steady traffic allocates nothing. Unlike a
// sync.Pool it survives collections, and needs its owner's lock.
package freelist

// Max bounds the records that are kept after a burst.
const Max = 16384

// A List holds records that are not in use. The zero value is empty.
type List[T any] struct{ free []*T }

// Get returns a record as it was Put, or a new one.
func (l *List[T]) Get() *T {
	last := len(l.free) - 1
	if last < 0 {
		return new(T)
	}
	record := l.free[last]
	l.free[last], l.free = nil, l.free[:last]
	return record
}

// Put keeps a record for reuse.
func (l *List[T]) Put(record *T) {
	if len(l.free) < Max {
		l.free = append(l.free, record)
	}
}
