package tcp

import (
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// Up to maxActive busy connections are read directly, which saves a system call
	// on each message. One is inactive after this many thorough polls with no traffic.
	maxActive = 2
	idlePolls = 8

	// Each packet for a socket in an epoll set costs a callback. So a connection leaves the set
	// after this many direct reads, which repay the two system calls, until it needs an event.
	readsToLeaveEpoll = 64
)

// activity is how a connection is being polled.
type activity struct {
	lastBusy    uint64 // the port's epoch
	directReads int    // that found bytes, since it last needed epoll
	leftEpoll   bool   // only while it is active
}

// noteTraffic notes traffic on a connection, and makes it active if it had some lately too.
func (pt *port) noteTraffic(c *conn) {
	if c.lastBusy+1 >= pt.epoch && len(pt.active) < maxActive && !slices.Contains(pt.active, c) {
		pt.active = append(pt.active, c)
	}
	c.lastBusy = pt.epoch
}

// readActive reads the active connections, but for those on which epoll is about to report.
func (pt *port) readActive(epollNext bool) (busy bool) {
	for _, c := range pt.active {
		if (epollNext || c.offloaded) && !c.leftEpoll || !c.read() {
			continue
		}
		c.lastBusy, busy = pt.epoch, true
		c.directReads++
		switch {
		case c.isLent || c.watched != unix.EPOLLIN:
			c.rejoinEpoll()
		case c.directReads == readsToLeaveEpoll:
			c.leftEpoll = true
			pt.poller.Mute(c.fd)
		}
	}
	return busy
}

func (pt *port) deactivateIdle() {
	pt.active = slices.DeleteFunc(pt.active, func(c *conn) bool { return pt.epoch-c.lastBusy > idlePolls && c.rejoinEpoll() })
}

// rejoinEpoll reports false if the kernel has no room. It then ends the connection, as the next read finds.
func (c *conn) rejoinEpoll() bool {
	c.directReads = 0
	if c.leftEpoll && !c.down && c.port.poller.Unmute(c.fd, c.watched) != nil {
		c.failWrite(unix.ENOMEM)
		return false
	}
	c.leftEpoll = false
	return true
}
