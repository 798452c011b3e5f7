// Package fifo is a queue that stops allocating once it has grown.
package fifo

// A Queue is a growing ring. The zero value is empty.
type Queue[T any] struct {
	items      []T // its length is a power of two
	first, len int
}

// Len counts the items.
func (q *Queue[T]) Len() int { return q.len }

// At returns the i'th item from the front. The pointer holds until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.first+i)&(len(q.items)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.len == len(q.items) {
		q.grow()
	}
	*q.At(q.len) = item
	q.len++
}

// Pop removes the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	front := q.At(0)
	item := *front
	*front = zero
	q.first = (q.first + 1) & (len(q.items) - 1)
	q.len--
	return item
}

func (q *Queue[T]) grow() {
	items := make([]T, max(4, 2*len(q.items)))
	n := copy(items, q.items[q.first:])
	copy(items[n:], q.items[:q.first])
	q.items, q.first = items, 0
}
