package verbs

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A mailbox passes calls from any goroutine to Poll, in order.
type mailbox struct {
	wake func()
	full atomic.Bool // so that an idle Poll takes no lock

	mu    sync.Mutex // guards calls
	calls []func()
}

func (m *mailbox) post(call func()) {
	m.mu.Lock()
	m.calls = append(m.calls, call)
	m.full.Store(true)
	m.mu.Unlock()
	m.wake()
}

// deliver makes the calls, and reports whether there were any.
func (m *mailbox) deliver() bool {
	if !m.full.Load() {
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

// A watcher is a goroutine that sleeps on a descriptor in Go's own poller.
type watcher struct {
	file *os.File
	done chan struct{}
}

// watch calls serve now and whenever fd becomes readable, until it returns false.
// Each call must take all that there is.
func watch(fd int, serve func() bool) (io.Closer, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicating a descriptor: %w", err)
	}
	w := &watcher{os.NewFile(uintptr(own), "rdma-events"), make(chan struct{})}
	raw, _ := w.file.SyscallConn() // fails only for a nil file
	go func() {
		defer close(w.done)
		_ = raw.Read(func(uintptr) bool { return !serve() }) // an error means Close
	}()
	return w, nil
}

// Close returns once serve has ended.
func (w *watcher) Close() error {
	err := w.file.Close()
	<-w.done
	return err
}
