// Package kit is the parts from which the verbs and efa providers are both built:
// registered buffers, the layout of frames in them, polling, and RDMA transfers.
//
// Unless it says otherwise, a type is for the one goroutine that holds the
// engine's lock.
package kit

import (
	"errors"
	"io"
	"slices"
)

// Belongings are closed in the reverse of the order in which they were made.
type Belongings []io.Closer

// Close closes them all.
func (b Belongings) Close() error {
	var errs []error
	for _, item := range slices.Backward(b) {
		errs = append(errs, item.Close())
	}
	return errors.Join(errs...)
}

// A Line holds those who wait for a buffer, or for room in a queue.
type Line[T any] struct{ waiting, spare []T }

// Join adds one who is not in the line yet.
func (l *Line[T]) Join(who T) { l.waiting = append(l.waiting, who) }

// Empty reports whether nobody has joined since the last Resume began.
func (l *Line[T]) Empty() bool { return len(l.waiting) == 0 }

// Resume gives each a turn, in which they may join again.
func (l *Line[T]) Resume(resume func(T)) {
	if l.Empty() {
		return
	}
	turn := l.waiting
	l.waiting = l.spare[:0]
	// The first goes last, so that nobody always has the first pick.
	for _, who := range turn[1:] {
		resume(who)
	}
	resume(turn[0])
	clear(turn)
	l.spare = turn
}
