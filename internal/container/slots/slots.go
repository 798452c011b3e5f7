// Package slots names values by number, for use where a pointer cannot go: on
// the wire, or in shared memory.
package slots

import "iter"

// A Table hands out ids that are never zero. The id of a removed value stays
// invalid until its slot has been reused four billion times.
type Table[T any] struct {
	slots []slot[T]
	free  []uint32
}

type slot[T any] struct {
	value T
	id    uint64 // the generation, then the index
	used  bool
}

// Index is the part of an id that no other live id shares. It is below the most
// values that the table has ever held at once.
func Index(id uint64) int { return int(uint32(id)) }

// Len counts the values.
func (t *Table[T]) Len() int { return len(t.slots) - len(t.free) }

// Add stores a value and returns its id.
func (t *Table[T]) Add(value T) uint64 {
	if len(t.free) == 0 {
		t.free = append(t.free, uint32(len(t.slots)))
		t.slots = append(t.slots, slot[T]{id: uint64(len(t.slots))})
	}
	last := len(t.free) - 1
	s := &t.slots[t.free[last]]
	t.free = t.free[:last]
	s.id += 1 << 32
	if s.id>>32 == 0 {
		s.id += 1 << 32
	}
	s.value, s.used = value, true
	return s.id
}

// Get returns the value with this id, which may be any number at all.
func (t *Table[T]) Get(id uint64) (value T, ok bool) {
	if i := Index(id); i < len(t.slots) && t.slots[i].used && t.slots[i].id == id {
		return t.slots[i].value, true
	}
	return value, false
}

// Set replaces the value with a live id.
func (t *Table[T]) Set(id uint64, value T) { t.slots[Index(id)].value = value }

// Remove forgets the value with this id, if there is one.
func (t *Table[T]) Remove(id uint64) {
	if _, ok := t.Get(id); ok {
		t.slots[Index(id)] = slot[T]{id: id}
		t.free = append(t.free, uint32(id))
	}
}

// All visits the values. The table may change meanwhile.
func (t *Table[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < len(t.slots); i++ {
			if t.slots[i].used && !yield(t.slots[i].value) {
				return
			}
		}
	}
}
