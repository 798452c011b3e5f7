package fabricnet

import (
	"sync/atomic"
	"time"
)

// window is how many unread bytes a stream is sure to hold. Two ends may each
// write this much before either reads.
const window = 256 << 10

const (
	// A reader returns credit in steps, so a writer starts with one step more than window.
	grantStep   = 128 << 10
	firstCredit = window + grantStep

	// A stream whose reader waits gets this much at once, so that a Write need not wait for
	// credit. One that is read quickly grows further.
	waitingCredit, maxCredit = 4 << 20, 16 << 20

	// An endpoint's streams have at most this much between them beyond their first credit, and
	// half of it is kept for those that have shown a need.
	maxGrowth = 512 << 20

	// growthSlack allows for the schedulers at both ends, as round trips do for the network.
	growthSlack = 4 * time.Millisecond
)

// A receiveWindow is the credit that a reader gives its writer.
type receiveWindow struct {
	size   int
	credit int // that the writer has, or will have
	freed  int // and is yet to be granted

	read  int // since
	since time.Time

	growth *atomic.Int64 // the endpoint's
}

// grow raises the window to size, if the endpoint's growth stays within a limit.
func (w *receiveWindow) grow(size int, limit int64) {
	more := size - w.size
	if more <= 0 || w.growth.Load()+int64(more) > limit {
		return
	}
	w.growth.Add(int64(more))
	w.size, w.freed = size, w.freed+more
}

func (w *receiveWindow) readerWaits() { w.grow(waitingCredit, maxGrowth/2) }

// consume records bytes that have been read. A window that they use up within four round trips
// may be what limits them.
func (w *receiveWindow) consume(n int, s *session) {
	w.freed, w.read = w.freed+n, w.read+n
	if w.read < w.size || w.size == maxCredit {
		return
	}
	now := time.Now()
	if rtt, lossless := s.inner().RoundTrip(); !lossless && now.Sub(w.since) < 4*rtt+growthSlack {
		w.grow(min(2*w.size, maxCredit), maxGrowth)
	}
	w.read, w.since = 0, now
}

// grant returns the credit to send now, or zero.
func (w *receiveWindow) grant() (n int) {
	if w.freed >= max(grantStep, w.size/8) {
		n, w.credit, w.freed = w.freed, w.credit+w.freed, 0
	}
	return n
}

// close returns the window's growth to the endpoint.
func (w *receiveWindow) close() {
	w.growth.Add(int64(firstCredit - w.size))
	w.size = firstCredit
}
