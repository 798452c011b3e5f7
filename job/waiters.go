package job

import (
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// waiters are the sends and receives that callers are waiting for.
type waiters struct {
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

func (w *waiters) remove(slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slots[slot], w.free = waiter{}, append(w.free, slot)
}

// cancel cancels the operations with a member or, for noMember, all of them.
func (w *waiters) cancel(member int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.slots {
		if member == noMember || entry.member == member {
			entry.request.Cancel()
		}
	}
}
