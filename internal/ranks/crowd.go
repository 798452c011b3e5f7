package ranks

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// With more ranks than this for each CPU, a rank waits milliseconds for its turn anyway.
	crowd = 16

	// A Go program that has just woken sleeps in steps of 20 µs, to watch itself. In a
	// crowd that took over a quarter of the CPU, unless the kernel may merge the timers.
	crowdedTimerSlack = time.Millisecond
)

// suitTimersTo sets the timer slack that the calling thread's children inherit. The
// thread must be locked until undo is called.
func suitTimersTo(ranks int) (undo func()) {
	slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil || ranks <= crowd*runtime.NumCPU() {
		return func() {}
	}
	// The job runs either way.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(max(slack, int(crowdedTimerSlack))), 0, 0, 0)
	return func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) }
}
