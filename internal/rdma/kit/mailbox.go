package kit

import (
	"sync"
	"sync/atomic"
)

// A Mailbox passes calls from any goroutine to Poll, in order.
type Mailbox struct {
	Wake func()
	full atomic.Bool // so that an idle Poll takes no lock

	mu    sync.Mutex // guards calls
	calls []func()
}

// Post has the call made by Deliver.
func (m *Mailbox) Post(call func()) {
	m.mu.Lock()
	m.calls = append(m.calls, call)
	m.full.Store(true)
	m.mu.Unlock()
	m.Wake()
}

// Empty reports whether Deliver has nothing to do.
func (m *Mailbox) Empty() bool { return !m.full.Load() }

// Deliver makes the calls, and reports whether there were any.
func (m *Mailbox) Deliver() bool {
	if m.Empty() {
		return false
	}
	m.mu.Lock()
	calls := m.calls
	m.calls = nil
	m.full.Store(false)
	m.mu.Unlock()
	for _, call := range calls {
		call()
	}
	return true
}
