package multirail

import "time"

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second // keeps readmission within three seconds
	calmPeriod = 5 * time.Second
)

// Backoff spaces out the chances given to something that keeps failing. The zero
// value is ready.
type Backoff struct {
	delay    time.Duration
	failedAt time.Duration
}

// Fail records a failure and returns how long to wait: nothing after a calm
// period, and then from 20 ms doubling to a second.
func (b *Backoff) Fail(now time.Duration) time.Duration {
	if now-b.failedAt > calmPeriod {
		b.delay = 0
	}
	wait := b.delay
	b.delay, b.failedAt = min(max(2*b.delay, minBackoff), maxBackoff), now
	return wait
}
