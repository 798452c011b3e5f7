package efa

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/fifo"
)

const (
	// The device tries a send this many more times before it reports that the peer has
	// no receive posted.
	deviceRetries = 3

	// The longest rest is well short of what the engine waits before it suspects a path,
	// so that a peer which wakes from a stop is not left to tcp.
	shortestRest, longestRest = 100 * time.Microsecond, 16 * time.Millisecond

	// A conn that the engine has closed gives up after about a second of rests.
	maxLastRests = 64
)

// A backoff is a conn's patience with a peer that has no room. It lasts until Close: a
// device that says so is alive, and its process may be only slow or stopped.
//
// The conn rests, and then sends one packet at a time until one is taken. Meanwhile its
// packets wait in the Go heap, so that stopped peers hold no registered buffer.
type backoff struct {
	deferred  fifo.Queue[[]byte]
	delay     time.Duration // zero once a packet has been taken
	retryAt   time.Time
	resting   bool
	lastRests uint8 // since Close
}

func (b *backoff) congested() bool { return b.delay > 0 || b.deferred.Len() > 0 }

// window is how many sends may be in flight.
func (b *backoff) window() int {
	switch {
	case b.resting:
		return 0
	case b.delay > 0:
		return 1
	}
	return sendDepth
}

// putOff keeps a packet that came back, to send it again.
func (c *conn) putOff(j *job) {
	if j.kind == frames {
		c.spill(j.parcel)
	} else {
		c.owed = j.kind
	}
	for c.unsent.Len() > 0 {
		p := c.unsent.Pop()
		c.spill(p)
		c.share.Give(p.buffer)
	}
	if c.resting {
		return
	}
	if c.stage != held {
		c.lastRests++
	}
	d := c.device
	c.delay = min(max(2*c.delay, shortestRest), longestRest)
	c.resting, c.retryAt = true, time.Now().Add(c.delay)
	if len(d.resting) == 0 || c.retryAt.Before(d.nextRetry) {
		d.nextRetry = c.retryAt
	}
	d.resting = append(d.resting, c)
}

func (c *conn) spill(p parcel) {
	d := c.device
	c.deferred.Push(d.spilled.Clone(d.pool.Bytes(p.buffer)[:p.size]))
}

func (c *conn) unspill() parcel {
	d, packet, b := c.device, c.deferred.Pop(), c.share.Take()
	size := copy(d.pool.Bytes(b), packet)
	d.spilled.Put(packet)
	return parcel{b, int32(size)}
}

// rouse ends the rests that are over, and reports whether there were any.
func (d *device) rouse(now time.Time) bool {
	if now.Before(d.nextRetry) {
		return false
	}
	d.nextRetry = now.Add(longestRest)
	d.resting = slices.DeleteFunc(d.resting, func(c *conn) bool {
		if c.resting = now.Before(c.retryAt); !c.resting {
			c.device.line.Join(c)
		} else if c.retryAt.Before(d.nextRetry) {
			d.nextRetry = c.retryAt
		}
		return !c.resting
	})
	return true
}
