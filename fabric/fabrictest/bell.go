package fabrictest

import (
	"encoding/binary"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A bell is what a Port's Wake rings. It is in the same process as the Port.
type bell struct {
	mu sync.Mutex // guards fd, since Wake may come after the bell is closed
	fd int        // an eventfd
}

func (b *bell) Wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = unix.Write(b.fd, binary.NativeEndian.AppendUint64(nil, 1)) // fails only once closed
}

// A nap is a wait for a bell, or for the descriptor that Arm gave.
type nap struct {
	FD    int
	Limit time.Duration
}

var (
	hangBell = define("bell.hang", func(c call, _, _ none) id[*bell] {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		c.ok(err, "eventfd")
		return keep(c.trial, &bell{fd: fd})
	})
	awaitBell = define("bell.await", func(_ call, b *bell, n nap) (roused bool) {
		fds := []unix.PollFd{{Fd: int32(b.fd), Events: unix.POLLIN}, {Fd: int32(n.FD), Events: unix.POLLIN}}
		timeout := unix.NsecToTimespec(n.Limit.Nanoseconds())
		ready, _ := unix.Ppoll(fds, &timeout, nil) // a signal only cuts the wait short
		return ready > 0
	})
	hushBell = defineAction("bell.hush", func(_ call, b *bell, _ none) {
		var count [8]byte
		_, _ = unix.Read(b.fd, count[:]) // fails only if it was not rung
	})
	closeBell = defineAction("bell.close", func(_ call, b *bell, _ none) {
		b.mu.Lock()
		defer b.mu.Unlock()
		_ = unix.Close(b.fd) // it holds no data
		b.fd = -1
	})
)

// roused waits for any of the stations to be woken, and says whether one was.
func roused(limit time.Duration, stations ...*station) bool {
	// No one call can wait in two processes, so each station has its turn.
	for _, share := range []time.Duration{0, limit / time.Duration(len(stations))} {
		for _, s := range stations {
			if awaitBell.on(s.bell, nap{s.fd, share}) {
				return true
			}
		}
		if limit == 0 {
			break
		}
	}
	return false
}
