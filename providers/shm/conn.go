package shm

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/sock"
)

var errHungUp = fmt.Errorf("%w: it exited or hung up", provider.ErrGone)

type conn struct {
	port *port
	fd   int // -1 until it has connected
	bit  int // in our doorbell
	sink provider.Sink

	dialled     bool
	established bool // both sides have mapped the memory, and ours is still mapped
	ended       bool // it has gone down, or been closed
	closed      bool
	hungUp      bool

	active   bool
	lastBusy uint64 // the port's epoch

	segment mapping[segment]
	in      ringReader
	out     ringWriter

	growth growth

	refused     bool
	refusedSize int

	peerDoorbell mapping[doorbell]
	peerBit      int
	wokenFrom    uint64 // the last of its sleeps that we have interrupted

	process process
	puller
	pusher

	retry    func() error // a step of connecting that is to be tried again
	giveUpAt time.Time    // on passing descriptors
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	// This is put, for a record of one line, with no call before it is published.
	if w := &c.out; len(body) <= maxShort && c.established && !c.ended && w.lines-w.linesFreed < ringLines-1 && !w.stale[(w.lines+1)%ringLines] {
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
	if c.established && !c.ended && c.out.hasRoom(len(body)) {
		c.out.put(head, body)
		if len(body) > grownInline {
			c.noteSent(len(body))
		}
		return true
	}
	c.refused, c.refusedSize = true, len(body)
	c.Flush()
	if c.established {
		// Set the flag and then check for room: the reader frees and then checks the flag.
		c.out.wantsRoom.Store(1)
		if c.canUnblock() {
			c.port.schedule(c)
		}
	}
	return false
}

func (c *conn) Flush() {
	if !c.established {
		return
	}
	c.out.unflushed = false
	// When both sides send at once, this lets the wait for their line overlap that for ours.
	c.in.next()
	c.out.fence.Add(1)
	if c.out.inactive.Load() != 0 || c.peerDoorbell.view.sleep.Load() != 0 {
		c.ringDoorbell()
	}
}

// ringDoorbell gets the peer to poll this connection. It follows an atomic write, after
// whatever the peer should see, and the peer sets its flags before a last look,
// so one side always notices the other.
func (c *conn) ringDoorbell() {
	b := c.peerDoorbell.view
	if c.out.inactive.Load() != 0 {
		word := c.peerBit / 64
		b.rung[word].Or(1 << (c.peerBit % 64))
		b.summary.Or(1 << word)
	}
	if sleep := b.sleep.Load(); sleep != 0 && sleep != c.wokenFrom {
		c.wokenFrom = sleep
		_, _ = sock.Send(c.fd, []byte{0}) // a full socket will wake it just as well
	}
}

// hasPending reports whether there may be more to do than to receive.
func (c *conn) hasPending() bool { return c.refused || len(c.exposed) > 0 || c.pulling() || c.closed }

func (c *conn) servePending() (busy bool) {
	if !c.established {
		return false
	}
	if c.refused && c.canUnblock() {
		c.unblock()
		busy = true
	}
	if len(c.exposed) > 0 {
		busy = c.push() || busy
	}
	if c.pulling() {
		busy = c.pull() || busy
	}
	if c.closed && !c.copying() {
		c.free()
	}
	return busy
}

// copying reports whether direct copies still need the shared memory.
func (c *conn) copying() bool { return c.pulling() || c.pushJob.copy != nil }

// hasWork reports whether poll would find any.
func (c *conn) hasWork() bool {
	if !c.established {
		return false
	}
	f, ready := c.in.next()
	return c.closed && !c.copying() || !c.ended && (ready || !c.in.idle(f)) || c.refused && c.canUnblock() || c.openCopy() != nil || c.canAdvance()
}

// receive delivers the next record. It looks no further, since that would cost a
// lone message a cache miss.
func (c *conn) receive() (busy bool) {
	if c.ended {
		return false
	}
	f, ready := c.in.next()
	if !ready {
		busy = !c.in.idle(f)
		if busy {
			c.fail(errCorruptRing)
		}
		return busy
	}
	head := c.in.headAt(c.in.lines)
	c.sink.Frame(head, c.in.take(f))
	if c.in.owesRoom() {
		c.returnRoom()
	}
	return true
}

func (c *conn) returnRoom() {
	c.in.free()
	if c.in.wantsRoom.Load() != 0 {
		c.ringDoorbell()
	}
}

// drain receives up to a ringful.
func (c *conn) drain() (busy bool) {
	for end := c.in.lines + ringLines; c.in.lines < end && c.receive(); {
		busy = true
	}
	return busy
}

func (c *conn) canUnblock() bool {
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

// socketReady serves the hello, a wake-up or the hang-up.
func (c *conn) socketReady(uint32) {
	if !c.established {
		if err := c.receiveHello(); err != nil {
			c.failConnect(err)
		}
		return
	}
	var wakeUp [1]byte
	n, errno := sock.Recv(c.fd, wakeUp[:])
	c.port.activate(c)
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
	c.Flush()
	if c.established {
		c.revokeAll()
	}
	// Unlike close, this is not put off by a child that holds a copy until it execs.
	_ = unix.Shutdown(c.fd, unix.SHUT_WR) // it fails only if there is no socket yet
	if !c.copying() {
		c.free()
		return
	}
	c.recallAll()
}

func (c *conn) free() {
	c.established, c.ended = false, true
	c.endGrowth()
	c.in, c.out = ringReader{}, ringWriter{}
	c.segment.detach()
	c.peerDoorbell.detach()
	if c.fd >= 0 {
		c.port.poller.Drop(c.fd)
	}
	c.port.conns[c.bit] = nil
}
