package common

import (
	"sync"
	"sync/atomic"
)

// A CallQueue passes calls from any goroutine to Poll, in order.
type CallQueue struct {
	Wake func()
	full atomic.Bool // so that an idle Poll takes no lock

	spare []func() // the last Run's list, so that a repeating Alarm allocates nothing

	mu    sync.Mutex // guards calls
	calls []func()
}

// Post has the call made by Run.
func (q *CallQueue) Post(call func()) {
	q.mu.Lock()
	q.calls = append(q.calls, call)
	q.full.Store(true)
	q.mu.Unlock()
	q.Wake()
}

// Empty reports whether Run has nothing to do.
func (q *CallQueue) Empty() bool { return !q.full.Load() }

// Run makes the calls, and reports whether there were any.
func (q *CallQueue) Run() bool {
	if q.Empty() {
		return false
	}
	q.mu.Lock()
	calls := q.calls
	q.calls, q.spare = q.spare, nil
	q.full.Store(false)
	q.mu.Unlock()
	for _, call := range calls {
		call()
	}
	clear(calls)
	q.spare = calls[:0]
	return true
}
