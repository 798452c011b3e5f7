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

	connecting bool
	down       bool
	lastBusy   uint64 // the port's epoch
	progress   progress

	reader
	writer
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
	c.port.poller.Watch(c.fd, unix.EPOLLIN)
	c.Stuck() // to see the window while it is surely open
	c.sink.Up()
}

func (c *conn) fail(err error) {
	c.down = true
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
	c.down, c.connecting = true, false
	c.discardOutput()
	pt.buffers.Put(c.body)
	pt.active = slices.DeleteFunc(pt.active, func(other *conn) bool { return other == c })
	pt.conns--
	_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	pt.poller.Drop(c.fd)
}

// shutDownReading makes the socket readable, so that Poll reports its end.
func (c *conn) shutDownReading() { _ = unix.Shutdown(c.fd, unix.SHUT_RD) }
