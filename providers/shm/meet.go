package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sock"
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
	if err := c.persist(func() error { return c.call(remote.Addr) }); err != nil {
		c.free()
		return nil, err
	}
	return c, nil
}

// call connects, unless an earlier try has, and offers a new segment.
func (c *conn) call(id string) error {
	if c.fd < 0 {
		fd, err := c.port.place.connect(id)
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
	c.takeSide(0)
	if err := greet(c.fd, c.bit, c.port.bellFD, segmentFD); !errors.Is(err, unix.EPIPE) {
		return err
	}
	return nil // it has hung up already, and reading may tell why
}

// accept hands the engine a connection that refuses frames until it has been
// greeted, so that the engine's limits on strangers cover it.
func (pt *port) accept(fd int) {
	c := pt.newConn()
	if c == nil {
		pt.warnOnce("refused a connection", errTooMany)
		_ = greet(fd, noBit) // or else it just hears the hang-up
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

// newConn takes a bit of the bell. It returns nil if none is free.
func (pt *port) newConn() *conn {
	bit := slices.Index(pt.conns, nil)
	if bit < 0 {
		if bit = len(pt.conns); bit == maxConns {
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
// permissions, so there only our own user may see the bell. Direct copies never
// cross users, as they would act with the greater one's rights.
func (c *conn) identify(fd int) error {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	switch {
	case err != nil:
		return sock.Explain("getsockopt", err)
	case int(peer.Uid) == os.Geteuid():
		c.process.pid = int(peer.Pid) // zero if it is in a namespace that we cannot see
	case c.port.place.dir == nil:
		return errOtherUser
	}
	return nil
}

func (c *conn) takeSide(side int) {
	c.out.channel, c.in.channel = c.segment.view.channel(side), c.segment.view.channel(1-side)
	if c.port.allowCMA {
		c.out.cookie.Store(rand.Uint64())
		c.out.cookieAt.Store(c.out.cookieAddress())
	}
}

// link maps what came with the peer's greeting.
func (c *conn) link(theirBit int, fds []int) (err error) {
	outOfTurn := c.retry != nil
	if outOfTurn || theirBit >= maxConns || c.dialled && len(fds) != 1 || !c.dialled && len(fds) != 2 {
		return errNoGreeting
	}
	c.theirBit = theirBit
	if c.theirBell, err = attach[bell](fds[0]); err != nil {
		return err
	}
	if c.dialled {
		c.probe()
		c.start()
		c.sink.Up()
		return nil
	}
	if c.segment, err = attach[segment](fds[1]); err != nil {
		return err
	}
	c.takeSide(1)
	c.probe()
	return c.persist(c.answer)
}

func (c *conn) answer() error {
	err := greet(c.fd, c.bit, c.port.bellFD)
	if err == nil {
		c.start()
	}
	return err
}

func (c *conn) start() {
	c.linked = true
	c.port.heat(c)
}

func (c *conn) giveUpMeeting(err error) {
	if c.fd >= 0 {
		c.port.poller.Mute(c.fd)
	}
	c.fail(err)
}
