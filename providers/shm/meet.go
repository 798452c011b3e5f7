package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sock"
)

// Each side sends one greeting over the socket: the magic, the version of the
// segment's layout, and the bit of its bell that the other should ring. The bell
// comes with it, and from the dialler the segment too.
const (
	magic         = "weft-shm"
	layoutVersion = 1
	greetingSize  = len(magic) + 4
)

var (
	errTooMany    = fmt.Errorf("shm has its limit of %d connections", maxConns)
	errOtherUser  = errors.New("it runs as another user: give both the same WEFT_SHM_DIR to share memory")
	errNoGreeting = fmt.Errorf("%w: what came is not a Weft greeting", provider.ErrCorrupt)
)

func (pt *port) Dial(_, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	fd, err := pt.place.connect(remote.Addr)
	if err != nil {
		return nil, err
	}
	c, err := pt.adopt(fd)
	if err != nil {
		return nil, err
	}
	c.sink, c.dialled = sink, true
	var segmentFD int
	if c.segment, segmentFD, err = create[segment]("weft-segment"); err == nil {
		c.takeSide(0)
		err = c.greet(pt.bellFD, segmentFD)
		sock.Close(segmentFD)
	}
	if err != nil {
		c.free()
		return nil, err
	}
	return c, nil
}

// accept hands the engine a connection that refuses frames until it has been
// greeted, so that the engine's limits on strangers cover it.
func (pt *port) accept(fd int) {
	c, err := pt.adopt(fd)
	if err != nil {
		pt.log.Debug("dropped a connection", "reason", err)
		return
	}
	c.sink = pt.host.Accept(c)
	c.socketReady(0)
}

// identify asks the kernel who is at the other end. Abstract names have no
// permissions, so there only our own user may see the bell. Direct copies never
// cross users, as they would act with the greater one's rights.
func (c *conn) identify() error {
	peer, err := unix.GetsockoptUcred(c.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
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

func (c *conn) greet(fds ...int) error {
	greeting := binary.LittleEndian.AppendUint16([]byte(magic), layoutVersion)
	greeting = binary.LittleEndian.AppendUint16(greeting, uint16(c.bit))
	return sock.Explain("sendmsg", unix.Sendmsg(c.fd, greeting, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL))
}

// hearGreeting links the connection, if its greeting has come.
func (c *conn) hearGreeting() error {
	greeting, rights := make([]byte, greetingSize+1), make([]byte, unix.CmsgSpace(2*4))
	n, rightsLen, flags, _, err := unix.Recvmsg(c.fd, greeting, rights, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return nil
	}
	fds := parseRights(rights[:max(rightsLen, 0)])
	defer func() {
		for _, fd := range fds {
			sock.Close(fd)
		}
	}()
	switch {
	case err != nil || n == 0:
		return errors.New("it hung up before greeting us")
	case n != greetingSize || string(greeting[:len(magic)]) != magic:
		return errNoGreeting
	case flags&unix.MSG_CTRUNC != 0:
		return sock.Explain("recvmsg", unix.EMFILE)
	}
	if version := binary.LittleEndian.Uint16(greeting[len(magic):]); version != layoutVersion {
		if !c.dialled {
			_ = c.greet() // so that it can tell its user too
		}
		return fmt.Errorf("its shm layout has version %d and ours %d: run the same Weft on both", version, layoutVersion)
	}
	return c.link(int(binary.LittleEndian.Uint16(greeting[len(magic)+2:])), fds)
}

func parseRights(rights []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(rights)
	for i := range messages {
		some, _ := unix.ParseUnixRights(&messages[i])
		fds = append(fds, some...)
	}
	return fds
}

func (c *conn) link(theirBit int, fds []int) (err error) {
	if theirBit >= maxConns || c.dialled && len(fds) != 1 || !c.dialled && len(fds) != 2 {
		return errNoGreeting
	}
	c.theirBit = theirBit
	if c.theirBell, err = attach[bell](fds[0]); err != nil {
		return err
	}
	if !c.dialled {
		if c.segment, err = attach[segment](fds[1]); err != nil {
			return err
		}
		c.takeSide(1)
	}
	c.probe()
	if !c.dialled {
		if err := c.greet(c.port.bellFD); err != nil {
			return err
		}
	}
	c.linked = true
	c.port.heat(c)
	if c.dialled {
		c.sink.Up()
	}
	return nil
}

// probe finds out whether we can copy straight from the peer.
func (c *conn) probe() {
	pt := c.port
	c.process.cookie, c.process.cookieAt = c.in.cookie.Load(), c.in.cookieAt.Load()
	if !pt.allowCMA || c.process.cookieAt == 0 {
		return
	}
	err := errors.New("the peer has another user or pid namespace")
	if c.process.pid != 0 {
		err = c.process.read(nil, 0)
	}
	if err != nil {
		c.cannotPull(err)
		return
	}
	c.in.canPull.Store(1)
	c.canPull, c.mayHelp, c.mayInvite = true, true, c.process.visible()
}

func (c *conn) cannotPull(err error) {
	c.canPull = false
	c.in.canPull.Store(0)
	if pt := c.port; !pt.warned {
		pt.warned = true
		pt.log.Warn("direct copies between processes are not allowed, so large messages are copied twice; "+
			"check kernel.yama.ptrace_scope and any seccomp filter", "reason", err)
	}
}
