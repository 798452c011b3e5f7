package ranks

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// With more ranks than this for each CPU, a rank waits milliseconds for its turn anyway.
	oversubscribed = 16

	// The monitor thread of a Go program that has just woken sleeps in steps of 20 µs.
	// With so many ranks that takes over a quarter of the CPU, unless the kernel may
	// merge the timers.
	oversubscribedTimerSlack = time.Millisecond
)

// setTimerSlack sets the timer slack that the calling thread's children inherit. The
// thread must be locked until undo is called.
func setTimerSlack(ranks int) (undo func()) {
	slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil || ranks <= oversubscribed*runtime.NumCPU() {
		return func() {}
	}
	// The job runs either way.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(max(slack, int(oversubscribedTimerSlack))), 0, 0, 0)
	return func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) }
}
