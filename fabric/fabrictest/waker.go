package fabrictest

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A waker implements Host.Wake with an eventfd.
type waker struct {
	fd   int
	file *os.File // owns fd, and is safe to write after Close
}

func (w waker) Wake() {
	_, _ = w.file.Write(binary.NativeEndian.AppendUint64(nil, 1)) // fails only once closed
}

// wait waits for Wake, or for the descriptor that Arm gave.
func (w waker) wait(armed int, limit time.Duration) (woken bool) {
	fds := []unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}, {Fd: int32(armed), Events: unix.POLLIN}}
	ready, _ := unix.Ppoll(fds, new(unix.NsecToTimespec(limit.Nanoseconds())), nil) // a signal only cuts the wait short
	return ready > 0
}

func (w waker) clear() {
	_, _ = unix.Read(w.fd, make([]byte, 8)) // fails only if there was no Wake
}
