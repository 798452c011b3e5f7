package shm

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/cpu"
	"github.com/weft-fabric/weft/internal/sock"
)

var errHungUp = fmt.Errorf("%w: it exited or hung up", provider.ErrGone)

type conn struct {
	port *port
	fd   int // -1 until it has connected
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

	retry    func() error // a step of meeting that was put off
	giveUpAt time.Time    // on passing descriptors
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	// This is put, for a record of one line, with no call before it is published.
	if w := &c.out; len(body) <= maxShort && c.linked && !c.ended && w.lines-w.linesFreed < ringLines-1 && !w.stale[(w.lines+1)%ringLines] {
		at := w.lines
		if dst := w.ring[at%ringLines*lineSize+prefixSize:][:len(body)]; !cpu.CopyWords(dst, body) {
			copy(dst, body)
		}
		copyHead(w.headAt(at), head)
		cpu.Publish(wordAt(w.ring, at), markFor(at)<<markShift|uint32(len(body)))
		w.lines, w.stale[at%ringLines] = at+1, false
		return true
	}
	return c.send(head, body)
}

func (c *conn) send(head *provider.Head, body []byte) bool {
	if c.linked && !c.ended && c.out.hasRoom(len(body)) {
		c.out.put(head, body)
		return true
	}
	c.refused, c.refusedSize = true, len(body)
	if c.Flush(); c.linked {
		// Ask and then look, as the reader frees and then looks.
		if c.out.wantsRoom.Store(1); c.hasRoomNews() {
			c.port.attend(c)
		}
	}
	return false
}

func (c *conn) Flush() {
	if !c.linked {
		return
	}
	// When both sides send at once, this lets the wait for their line overlap that for ours.
	c.in.next()
	if c.out.fence.Add(1); c.out.cold.Load() != 0 || c.theirBell.view.sleep.Load() != 0 {
		c.ringBell()
	}
}

// ringBell gets the peer to poll this connection. It follows an atomic write, after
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

// hasChores reports whether there may be more to do than to receive.
func (c *conn) hasChores() bool { return c.refused || len(c.exposed) > 0 || c.pulling() }

func (c *conn) doChores() (busy bool) {
	if !c.linked {
		return false
	}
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
	f, ready := c.in.next()
	return !c.ended && (ready || !c.in.idle(f)) || c.refused && c.hasRoomNews() || c.openJob() != nil || c.canAdvance()
}

// receive delivers the next record. It looks no further, since that would cost a
// lone message a cache miss.
func (c *conn) receive() (busy bool) {
	if c.ended {
		return false
	}
	f, ready := c.in.next()
	if !ready {
		if busy = !c.in.idle(f); busy {
			c.fail(errCorruptRing)
		}
		return busy
	}
	head, body := c.in.headAt(c.in.lines), c.in.body(f)
	c.in.skip(f)
	if c.sink.Frame(head, body); c.in.owesRoom() {
		c.giveRoom()
	}
	return true
}

func (c *conn) giveRoom() {
	if c.in.free(); c.in.wantsRoom.Load() != 0 {
		c.ringBell()
	}
}

// drain receives up to a ringful.
func (c *conn) drain() (busy bool) {
	for end := c.in.lines + ringLines; c.in.lines < end && c.receive(); {
		busy = true
	}
	return busy
}

func (c *conn) hasRoomNews() bool {
	return !c.ended && (c.out.hasRoom(c.refusedSize) || c.out.check() != nil)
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
			c.giveUpMeeting(err)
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
	c.drain()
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
	if c.Flush(); c.linked {
		c.revokeAll()
	}
	// Unlike close, this is not put off by a child that holds a copy until it execs.
	_ = unix.Shutdown(c.fd, unix.SHUT_WR) // it fails only if there is no socket yet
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
	if c.fd >= 0 {
		c.port.poller.Drop(c.fd)
	}
	c.port.conns[c.bit] = nil
}
