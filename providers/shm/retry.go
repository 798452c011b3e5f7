package shm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shortestRetry, longestRetry = time.Millisecond, 128 * time.Millisecond

	// A stopped stranger can keep descriptors in flight for ever, and the engine dials no
	// other medium meanwhile. A full backlog needs no such bound: it is the peer that is slow.
	descriptorPatience = 2 * time.Second
)

// persist takes a step of meeting, and sees that it is taken again if it
// fails in a way that passes. The engine gives a lossless medium only two chances, and a
// crowd that starts at once could use up both. Neither shortage has an event for its end.
func (c *conn) persist(step func() error) error {
	pt, err := c.port, step()
	switch {
	case errors.Is(err, unix.ETOOMANYREFS):
		if c.giveUpAt.IsZero() {
			c.giveUpAt = time.Now().Add(descriptorPatience)
		} else if time.Now().After(c.giveUpAt) {
			return err
		}
		pt.warnOnce("connections are waiting to pass their memory", err)
	case errors.Is(err, unix.EAGAIN) && c.fd < 0: // the peer's backlog is full
	default:
		return err
	}
	if len(pt.putOff) == 0 {
		pt.retryDelay = min(max(2*pt.retryDelay, shortestRetry), longestRetry)
		pt.poller.After(pt.retryDelay, pt.retry)
	}
	c.retry, pt.putOff = step, append(pt.putOff, c)
	return nil
}

func (pt *port) retry() {
	due := pt.putOff
	pt.putOff = nil
	for _, c := range due {
		step := c.retry
		if c.retry = nil; c.ended {
			continue
		}
		if err := c.persist(step); err != nil {
			c.giveUpMeeting(err)
		}
	}
	if len(pt.putOff) == 0 {
		pt.retryDelay = 0
	}
}
