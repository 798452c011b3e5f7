package shm

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sock"
)

// framesPerPoll keeps one busy peer from holding up the others.
const framesPerPoll = 64

var errHungUp = fmt.Errorf("%w: it exited or hung up", provider.ErrGone)

type conn struct {
	port *port
	fd   int
	bit  int // in our bell
	sink provider.Sink

	dialled bool
	linked  bool // both sides have mapped the memory, and ours is still mapped
	ended   bool // it has gone down, or been closed
	closed  bool
	hungUp  bool

	hot     bool
	heardIn uint64 // the port's epoch

	segment mapping[segment]
	in      ringReader
	out     ringWriter

	refused     bool
	refusedSize int

	theirBell mapping[bell]
	theirBit  int
	wokenFrom uint64 // the last of its sleeps that we have interrupted

	process process
	puller
	helper
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.linked && !c.ended && c.out.fits(len(body)) {
		c.out.put(head, body)
		c.ringBell()
		return true
	}
	c.refused, c.refusedSize = true, len(body)
	if c.linked {
		// Ask and then look, as the reader frees and then looks.
		if c.out.wantsRoom.Store(1); c.hasRoomNews() {
			c.port.attend(c)
		}
	}
	return false
}

// Flush has nothing to do, since the peer sees each frame as it is sent.
func (c *conn) Flush() {}

// ringBell gets the peer to poll this connection. It follows an atomic write of
// whatever the peer should see, and the peer sets its flags before a last look,
// so one side always notices the other.
func (c *conn) ringBell() {
	b := c.theirBell.view
	if c.out.cold.Load() != 0 {
		word := c.theirBit / 64
		b.rung[word].Or(1 << (c.theirBit % 64))
		b.summary.Or(1 << word)
	}
	if sleep := b.sleep.Load(); sleep != 0 && sleep != c.wokenFrom {
		c.wokenFrom = sleep
		_, _ = sock.Send(c.fd, []byte{0}) // a full socket will wake it just as well
	}
}

func (c *conn) poll() (busy bool) {
	if !c.linked {
		return false
	}
	busy = c.receive(framesPerPoll)
	if c.refused && c.hasRoomNews() {
		c.unblock()
		busy = true
	}
	if len(c.exposed) > 0 {
		busy = c.help() || busy
	}
	if c.pulling() {
		busy = c.pull() || busy
	}
	if c.closed && !c.pulling() {
		c.free()
	}
	return busy
}

// hasWork reports whether poll would find any.
func (c *conn) hasWork() bool {
	if !c.linked {
		return false
	}
	size, err := c.in.peek()
	return !c.ended && (size >= 0 || err != nil) || c.refused && c.hasRoomNews() || c.openJob() != nil || c.canAdvance()
}

func (c *conn) receive(limit int) (busy bool) {
	for ; limit > 0 && !c.ended; limit-- {
		size, err := c.in.peek()
		if err != nil {
			c.fail(err)
			return true
		}
		if size < 0 {
			break
		}
		c.sink.Frame(c.in.head(), c.in.body(size))
		if c.in.skip(size) && c.in.wantsRoom.Load() != 0 {
			c.ringBell()
		}
		busy = true
	}
	return busy
}

func (c *conn) hasRoomNews() bool {
	return !c.ended && (c.out.fits(c.refusedSize) || c.out.check() != nil)
}

func (c *conn) unblock() {
	if err := c.out.check(); err != nil {
		c.fail(err)
		return
	}
	c.refused = false
	c.out.wantsRoom.Store(0)
	c.sink.Writable()
}

// socketReady serves the greeting, a wake-up or the hang-up.
func (c *conn) socketReady(uint32) {
	if !c.linked {
		if err := c.hearGreeting(); err != nil {
			c.port.poller.Mute(c.fd)
			c.fail(err)
		}
		return
	}
	var wakeUp [1]byte
	n, errno := sock.Recv(c.fd, wakeUp[:])
	c.port.heat(c)
	if n > 0 || errno == unix.EAGAIN {
		return
	}
	c.hungUp = true
	c.port.poller.Mute(c.fd)
	c.receive(ringLines)
	c.fail(errHungUp)
}

func (c *conn) fail(err error) {
	if !c.ended {
		c.ended = true
		c.sink.Down(err)
	}
}

// Close keeps the memory and the socket while the peer may be writing to a
// buffer of ours, since they are how we learn that it has stopped.
func (c *conn) Close() {
	c.ended, c.closed = true, true
	if c.linked {
		c.revokeAll()
	}
	// Unlike close, this is not put off by a child that holds a copy until it execs.
	_ = unix.Shutdown(c.fd, unix.SHUT_WR)
	if !c.pulling() {
		c.free()
		return
	}
	c.recallAll()
}

func (c *conn) free() {
	c.linked, c.ended = false, true
	c.in, c.out = ringReader{}, ringWriter{}
	c.segment.detach()
	c.theirBell.detach()
	c.port.poller.Drop(c.fd)
	c.port.conns[c.bit] = nil
}
