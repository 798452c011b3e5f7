package seqpacket

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A conn sends each frame as one packet, so the kernel keeps it whole.
type conn struct {
	port     *port
	fd       int // -1 once down or closed
	sink     provider.Sink
	dialling bool // Up is owed
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.fd < 0 {
		return false
	}
	packet := append(append(c.port.out[:0], head[:]...), body...)
	_, err := unix.Write(c.fd, packet)
	if errors.Is(err, unix.EAGAIN) {
		c.await(unix.EPOLLIN | unix.EPOLLOUT) // which brings Writable
	} else if err != nil {
		c.abort()
	}
	return err == nil
}

// Flush has nothing to do, since Send holds nothing back.
func (c *conn) Flush() {}

func (c *conn) await(events uint32) {
	if c.port.watch(unix.EPOLL_CTL_MOD, c.fd, events) != nil {
		c.abort()
	}
}

// abort makes Poll find the connection ended, since Down may come only from there.
func (c *conn) abort() { _ = unix.Shutdown(c.fd, unix.SHUT_RDWR) } // cannot fail on a Unix socket

func (c *conn) poll(events uint32) {
	switch {
	case c.dialling:
		c.await(unix.EPOLLIN)
		c.dialling = false
		c.sink.Up()
	case events&unix.EPOLLOUT != 0:
		c.await(unix.EPOLLIN) // first, since the engine may fill the socket again at once
		c.sink.Writable()
	}
	if err := c.receive(); err != nil {
		// Not ErrGone: a hang-up may be Close of this one connection.
		c.Close()
		c.sink.Down(err)
	}
}

func (c *conn) receive() error {
	packet := c.port.in[:]
	for range batch {
		n, err := unix.Read(c.fd, packet)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return nil
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		case n < provider.HeadSize:
			return provider.ErrCorrupt
		}
		c.sink.Frame((*provider.Head)(packet), packet[provider.HeadSize:n])
	}
	return nil
}

func (c *conn) Close() {
	if c.fd < 0 {
		return
	}
	// A child that is being forked may share the socket, and keep it among the watched.
	_ = c.port.watch(unix.EPOLL_CTL_DEL, c.fd, 0)
	_ = unix.Close(c.fd) // frames in flight may be lost
	delete(c.port.conns, int32(c.fd))
	c.fd = -1
}
