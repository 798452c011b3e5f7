package kit

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/sock"
)

// A watcher is a goroutine that sleeps on a descriptor in Go's own poller.
type watcher struct {
	file *os.File
	done chan struct{}
}

// Watch calls serve now and whenever fd becomes readable, in a goroutine of its own,
// until it returns false. Each call must take all that there is.
func Watch(fd int, serve func() bool) (io.Closer, error) {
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

// WatchEvents passes on a device's events, and its failure, in a goroutine of its own.
func WatchEvents(hw rdma.Device, serve func(rdma.Event), failed func(error)) (io.Closer, error) {
	return Watch(hw.EventFD(), func() bool {
		for {
			switch event, err := hw.NextEvent(); {
			case errors.Is(err, unix.EAGAIN):
				return true
			case err != nil:
				failed(err)
				return false
			case event.Kind == rdma.DeviceFailed:
				failed(errors.New("it reported a fatal error"))
			default:
				serve(event)
			}
		}
	})
}

// A Bell is one descriptor that is readable when any of its queues' channels is.
type Bell int

// NewBell starts with no queue.
func NewBell() (Bell, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return 0, sock.Explain("epoll_create1", err)
	}
	return Bell(epoll), nil
}

// Add has the queue ring the bell.
func (b Bell) Add(q rdma.Queue) error {
	if err := unix.EpollCtl(int(b), unix.EPOLL_CTL_ADD, q.FD(), &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		return sock.Explain("epoll_ctl", err)
	}
	return nil
}

// Remove is for a failed device, whose channel stays readable and would keep the engine awake.
func (b Bell) Remove(q rdma.Queue) {
	_ = unix.EpollCtl(int(b), unix.EPOLL_CTL_DEL, q.FD(), nil) // it fails only if it was never added
}

// Close frees the descriptor.
func (b Bell) Close() error { return unix.Close(int(b)) }
