package job

import (
	"sync"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/container/slots"
)

// waiters are the sends and receives that callers are waiting for.
type waiters struct {
	mu    sync.Mutex // guards table
	table slots.Table[waiter]
}

type waiter struct {
	request fabric.Request
	member  int
	message bool // it is the program's own send or receive, which Revoke ends
}

func (w *waiters) add(entry waiter) (id uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.table.Add(entry)
}

func (w *waiters) remove(id uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.table.Remove(id)
}

// cancel cancels the operations with a member or, for noMember, all of them.
func (w *waiters) cancel(member int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for entry := range w.table.All() {
		if member == noMember || entry.member == member {
			entry.request.Cancel()
		}
	}
}

func (w *waiters) cancelMessages() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for entry := range w.table.All() {
		if entry.message {
			entry.request.Cancel()
		}
	}
}
