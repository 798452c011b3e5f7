package efa

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/container/fifo"
)

const (
	// The device tries a send this many more times before it reports that the peer has
	// no receive posted.
	deviceRetries = 3

	// The longest backoff is well short of what the engine waits before it suspects a path,
	// so that a peer which wakes from a stop is not left to tcp.
	minBackoff, maxBackoff = 100 * time.Microsecond, 16 * time.Millisecond

	// A conn that the engine has closed gives up after about a second of retries.
	maxRetriesAfterClose = 64
)

// A backoff is how a conn retries a peer that has no room. It lasts until Close: a
// device that says so is alive, and its process may be only slow or stopped.
//
// The conn waits, and then sends one packet at a time until one is taken. Meanwhile its
// packets wait in the Go heap, so that stopped peers hold no registered buffer.
type backoff struct {
	deferred          fifo.Queue[[]byte]
	delay             time.Duration // zero once a packet has been taken
	retryAt           time.Time
	backingOff        bool
	retriesAfterClose uint8 // since Close
}

func (b *backoff) congested() bool { return b.delay > 0 || b.deferred.Len() > 0 }

// window is how many sends may be in flight.
func (b *backoff) window() int {
	switch {
	case b.backingOff:
		return 0
	case b.delay > 0:
		return 1
	}
	return sendDepth
}

// deferPacket keeps a packet that came back, to send it again.
func (c *conn) deferPacket(o *operation) {
	if o.kind == frames {
		c.spill(o.packetBuffer)
	} else {
		c.pendingControl = o.kind
	}
	for c.unsent.Len() > 0 {
		p := c.unsent.Pop()
		c.spill(p)
		c.share.Put(p.buffer)
	}
	if c.backingOff {
		return
	}
	if c.stage != open {
		c.retriesAfterClose++
	}
	d := c.device
	c.delay = min(max(2*c.delay, minBackoff), maxBackoff)
	c.backingOff, c.retryAt = true, time.Now().Add(c.delay)
	if len(d.backingOff) == 0 || c.retryAt.Before(d.nextRetry) {
		d.nextRetry = c.retryAt
	}
	d.backingOff = append(d.backingOff, c)
}

func (c *conn) spill(p packetBuffer) {
	d := c.device
	c.deferred.Push(d.spilled.Clone(d.pool.Bytes(p.buffer)[:p.size]))
}

func (c *conn) unspill() packetBuffer {
	d, packet, b := c.device, c.deferred.Pop(), c.share.Take()
	size := copy(d.pool.Bytes(b), packet)
	d.spilled.Put(packet)
	return packetBuffer{b, int32(size)}
}

// endBackoffs resumes the conns whose backoff is over, and reports whether there were any.
func (d *device) endBackoffs(now time.Time) bool {
	if now.Before(d.nextRetry) {
		return false
	}
	d.nextRetry = now.Add(maxBackoff)
	d.backingOff = slices.DeleteFunc(d.backingOff, func(c *conn) bool {
		c.backingOff = now.Before(c.retryAt)
		if !c.backingOff {
			c.device.waiters.Add(c)
		} else if c.retryAt.Before(d.nextRetry) {
			d.nextRetry = c.retryAt
		}
		return !c.backingOff
	})
	return true
}
