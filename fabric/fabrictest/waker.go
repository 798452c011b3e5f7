package fabrictest

import (
	"encoding/binary"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A waker implements Host.Wake with an eventfd, in the process of the Port.
type waker struct {
	mu sync.Mutex // guards fd, since Wake may come after the waker is closed
	fd int
}

func (w *waker) Wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = unix.Write(w.fd, binary.NativeEndian.AppendUint64(nil, 1)) // fails only once closed
}

var (
	openWaker = remote(func(p process) handle[*waker] {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		p.t.ok(err, "eventfd")
		return store(p.t, &waker{fd: fd})
	})
	// pollWaker waits for Wake, or for the descriptor that Arm gave.
	pollWaker = remote(func(w handle[*waker], armed int, limit time.Duration) (woken bool) {
		fds := []unix.PollFd{{Fd: int32(w.local().fd), Events: unix.POLLIN}, {Fd: int32(armed), Events: unix.POLLIN}}
		ready, _ := unix.Ppoll(fds, new(unix.NsecToTimespec(limit.Nanoseconds())), nil) // a signal only cuts the wait short
		return ready > 0
	})
	clearWaker = remote(func(w handle[*waker]) {
		_, _ = unix.Read(w.local().fd, make([]byte, 8)) // fails only if there was no Wake
	})
	closeWaker = remote(func(h handle[*waker]) {
		w := h.local()
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = unix.Close(w.fd) // it holds no data
		w.fd = -1
	})
)

// awaitWake waits for any of the ports to be woken, and says whether one was.
func awaitWake(limit time.Duration, ports ...*testPort) bool {
	// No one call can wait in two processes, so each port gets a share of the time.
	for _, share := range []time.Duration{0, limit / time.Duration(len(ports))} {
		for _, p := range ports {
			if pollWaker(p.waker, p.fd, share) {
				return true
			}
		}
		if limit == 0 {
			break
		}
	}
	return false
}
