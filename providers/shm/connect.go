package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

var (
	errTooMany   = fmt.Errorf("this endpoint has its limit of %d shm connections: close some peers", maxConns)
	errOtherUser = errors.New("it runs as another user: give both the same WEFT_SHM_DIR to share memory")
)

func (pt *port) Dial(_, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	c := pt.newConn()
	if c == nil {
		return nil, errTooMany
	}
	c.sink, c.dialled = sink, true
	if err := c.runWithRetry(func() error { return c.connect(remote.Addr) }); err != nil {
		c.free()
		return nil, err
	}
	return c, nil
}

// connect connects, unless an earlier try has, and offers a new segment.
func (c *conn) connect(id string) error {
	if c.fd < 0 {
		fd, err := c.port.names.connect(id)
		if err == nil {
			err = c.adopt(fd)
		}
		if err != nil {
			return err
		}
	}
	c.segment.detach()
	made, segmentFD, err := create[segment]("weft-segment")
	if err != nil {
		return err
	}
	defer sock.Close(segmentFD)
	c.segment = made
	c.selectChannels(0)
	if err := sendHello(c.fd, c.bit, c.port.doorbellFD, segmentFD); !errors.Is(err, unix.EPIPE) {
		return err
	}
	return nil // it has hung up already, and reading may tell why
}

// accept hands the engine a connection that refuses frames until its hello has
// come, so that the engine's limits on pending handshakes cover it.
func (pt *port) accept(fd int) {
	c := pt.newConn()
	if c == nil {
		pt.warnOnce("refused a connection", errTooMany)
		_ = sendHello(fd, noBit) // or else it sees only the hang-up
		sock.Close(fd)
		return
	}
	if err := c.adopt(fd); err != nil {
		pt.log.Debug("dropped a connection", "reason", err)
		c.free()
		return
	}
	c.sink = pt.host.Accept(c)
	c.socketReady(0)
}

// newConn takes a bit of the doorbell. It returns nil if none is free.
func (pt *port) newConn() *conn {
	bit := slices.Index(pt.conns, nil)
	if bit < 0 {
		bit = len(pt.conns)
		if bit == maxConns {
			return nil
		}
		pt.conns = append(pt.conns, nil)
	}
	pt.conns[bit] = &conn{port: pt, fd: -1, bit: bit}
	return pt.conns[bit]
}

// adopt takes over a connected socket, closing it on failure.
func (c *conn) adopt(fd int) error {
	if err := c.identify(fd); err != nil {
		sock.Close(fd)
		return err
	}
	if err := c.port.poller.Add(fd, unix.EPOLLIN, c.socketReady); err != nil {
		return err
	}
	c.fd = fd
	return nil
}

// identify asks the kernel who is at the other end. Abstract names have no
// permissions, so there only our own user may see the doorbell.
func (c *conn) identify(fd int) error {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	switch {
	case err != nil:
		return sock.Explain("getsockopt", err)
	case int(peer.Uid) != os.Geteuid() && c.port.names.dir == nil:
		return errOtherUser
	}
	c.process = processOf(peer)
	return nil
}

func (c *conn) selectChannels(side int) {
	c.out.channel, c.in.channel = c.segment.view.channel(side), c.segment.view.channel(1-side)
	if c.port.allowCMA {
		c.out.cookie.Store(rand.Uint64())
		c.out.cookieAt.Store(c.out.cookieAddress())
	}
}

// establish maps what came with the peer's hello.
func (c *conn) establish(peerBit int, fds []int) (err error) {
	unexpected := c.retry != nil
	if unexpected || peerBit >= maxConns || c.dialled && len(fds) != 1 || !c.dialled && len(fds) != 2 {
		return errBadHello
	}
	c.peerBit = peerBit
	c.peerDoorbell, err = attach[doorbell](fds[0])
	if err != nil {
		return err
	}
	if c.dialled {
		c.probe()
		c.start()
		c.sink.Up()
		return nil
	}
	c.segment, err = attach[segment](fds[1])
	if err != nil {
		return err
	}
	c.selectChannels(1)
	c.probe()
	return c.runWithRetry(c.replyHello)
}

func (c *conn) replyHello() error {
	err := sendHello(c.fd, c.bit, c.port.doorbellFD)
	if err == nil {
		c.start()
	}
	return err
}

func (c *conn) start() {
	c.established = true
	c.port.activate(c)
}

func (c *conn) failConnect(err error) {
	if c.fd >= 0 {
		c.port.poller.Mute(c.fd)
	}
	c.fail(err)
}
