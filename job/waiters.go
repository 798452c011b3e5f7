package job

import (
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric"
)

// waiters are sends and receives that may have to be cancelled.
type waiters struct {
	closed atomic.Bool

	mu    sync.Mutex // guards the rest
	slots []waiter
	free  []int
}

type waiter struct {
	request fabric.Request
	member  int
}

func (w *waiters) add(entry waiter) (slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.free) - 1
	if last < 0 {
		w.slots = append(w.slots, entry)
		return len(w.slots) - 1
	}
	slot, w.free = w.free[last], w.free[:last]
	w.slots[slot] = entry
	return slot
}

// remove does nothing the second time.
func (w *waiters) remove(slot int, request fabric.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slots[slot].request == request {
		w.slots[slot], w.free = waiter{}, append(w.free, slot)
	}
}

// cancel cancels the operations with a member or, for nobody, all of them.
func (w *waiters) cancel(member int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.slots {
		if member == nobody || entry.member == member {
			entry.request.Cancel()
		}
	}
}

func (w *waiters) close() (first bool) {
	first = !w.closed.Swap(true)
	w.cancel(nobody)
	return first
}
