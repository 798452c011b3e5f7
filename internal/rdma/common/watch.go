package common

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/rdma"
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
