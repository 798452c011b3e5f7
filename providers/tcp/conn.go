package tcp

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	prefixSize = 4 + provider.HeadSize
	lentBit    = 1 << 31
)

type conn struct {
	port *port
	fd   int
	sink provider.Sink

	offloader provider.Offloader // the sink, if it is one
	scatterer provider.Scatterer // likewise
	jobs      *jobs              // nil until it has had a lent body

	watched    uint32 // the events that epoll reports
	ignored    int    // of those, since a job last began
	connecting bool
	down       bool
	closed     bool
	progress   progress

	activity
	reader
	writer
}

func (c *conn) attach(sink provider.Sink) {
	c.sink = sink
	c.offloader, _ = sink.(provider.Offloader)
	c.scatterer, _ = sink.(provider.Scatterer)
}

// watch has epoll report what the connection can act on.
func (c *conn) watch() {
	var events uint32
	if !c.reading {
		events |= unix.EPOLLIN
	}
	if c.full && !c.writing {
		events |= unix.EPOLLOUT
	}
	if events != c.watched && !c.down {
		c.watched = events
		c.port.poller.Watch(c.fd, events)
		c.rejoinEpoll()
	}
}

// ready serves an event from epoll.
func (c *conn) ready(events uint32) {
	if c.connecting {
		c.connected()
		return
	}
	if events&unix.EPOLLOUT != 0 {
		c.resume()
	}
	if received := events&^unix.EPOLLOUT != 0 && c.read(); received {
		c.port.noteTraffic(c)
	} else if c.reading || c.writing {
		// Most jobs end within a poll or two, which costs less than telling epoll twice.
		c.ignored++
		if c.ignored > 1 {
			c.watch()
		}
	}
}

func (c *conn) connected() {
	c.connecting = false
	c.port.waiting--
	errno, err := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err == nil && errno != 0 {
		err = unix.Errno(errno)
	}
	if err != nil {
		c.fail(connectError(err))
		return
	}
	c.watch()
	c.Stuck() // to see the window while it is surely open
	c.sink.Up()
}

func (c *conn) fail(err error) {
	c.down = true
	c.setLanding(false)
	c.discardOutput()
	c.port.poller.Mute(c.fd)
	c.sink.Down(err)
}

// Close resets the connection. The engine has had its acknowledgements by then,
// and an orderly end is kept to mean that a process has exited.
func (c *conn) Close() {
	pt := c.port
	if c.connecting {
		pt.waiting--
	}
	c.down, c.closed, c.connecting = true, true, false
	c.setLanding(false)
	c.discardOutput()
	pt.buffers.Put(c.body)
	pt.active = slices.DeleteFunc(pt.active, func(other *conn) bool { return other == c })
	pt.conns--
	_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if c.reading || c.writing {
		pt.poller.Mute(c.fd)
	}
	c.dropIfUnused()
}

// dropIfUnused closes the socket of a closed connection, unless a job has its number.
func (c *conn) dropIfUnused() {
	if c.closed && !c.reading && !c.writing {
		c.port.poller.Drop(c.fd)
	}
}

// shutDownReading makes the socket readable, so that Poll reports its end.
func (c *conn) shutDownReading() { _ = unix.Shutdown(c.fd, unix.SHUT_RD) }
