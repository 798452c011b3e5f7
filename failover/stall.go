package failover

import "time"

const (
	// minStallFailures keeps a peer that is stopped between two outages from seeming stalled.
	minStallFailures = 3

	// maxStallGap is the most that the time between two failures counts for. A connection that
	// cannot carry its data fails sooner than that, so a longer gap had another cause.
	maxStallGap = 2 * time.Second
)

// A stall notices data that no connection delivers, although each handshake succeeds,
// as when a switch drops large packets. Only the progress of that data resets it. The
// zero value is ready.
type stall struct {
	failures int
	failedAt time.Duration
	lasted   time.Duration
}

// Progress records that some of the waiting data has arrived.
func (s *stall) Progress() { s.failures = 0 }

// Fail records that a connection was abandoned with some of the data. Only a connection that was
// established since the last failure shows that the peer was running meanwhile.
func (s *stall) Fail(now, establishedAt time.Duration) {
	switch {
	case s.failures == 0:
		s.lasted = 0
	case establishedAt <= s.failedAt:
		return
	default:
		s.lasted += min(now-s.failedAt, maxStallGap)
	}
	s.failures++
	s.failedAt = now
}

// Exceeds reports whether to give up.
func (s *stall) Exceeds(timeout time.Duration) bool {
	return s.failures >= minStallFailures && s.lasted >= timeout
}
