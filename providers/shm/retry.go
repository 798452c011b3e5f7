package shm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shortestRetry, longestRetry = time.Millisecond, 128 * time.Millisecond

	// Any stopped process can keep descriptors in flight for ever, and the engine dials no
	// other medium meanwhile. A full backlog needs no such bound: it is the peer that is slow.
	descriptorTimeout = 2 * time.Second
)

// runWithRetry runs a step of connecting, and schedules it again after a transient
// failure. The engine dials a lossless medium only twice, and many processes that
// start at once could use up both. Neither shortage has an event for its end.
func (c *conn) runWithRetry(step func() error) error {
	pt, err := c.port, step()
	switch {
	case errors.Is(err, unix.ETOOMANYREFS):
		if c.giveUpAt.IsZero() {
			c.giveUpAt = time.Now().Add(descriptorTimeout)
		} else if time.Now().After(c.giveUpAt) {
			return err
		}
		pt.warnOnce("connections are waiting to pass their memory", err)
	case errors.Is(err, unix.EAGAIN) && c.fd < 0: // the peer's backlog is full
	default:
		return err
	}
	if len(pt.retries) == 0 {
		pt.retryDelay = min(max(2*pt.retryDelay, shortestRetry), longestRetry)
		pt.poller.After(pt.retryDelay, pt.retry)
	}
	c.retry, pt.retries = step, append(pt.retries, c)
	return nil
}

func (pt *port) retry() {
	due := pt.retries
	pt.retries = nil
	for _, c := range due {
		step := c.retry
		c.retry = nil
		if c.ended {
			continue
		}
		if err := c.runWithRetry(step); err != nil {
			c.failConnect(err)
		}
	}
	if len(pt.retries) == 0 {
		pt.retryDelay = 0
	}
}
