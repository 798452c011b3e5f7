package verbs

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const (
	// sendDepth is how many sends a conn may have posted.
	sendDepth = 32

	// maxUnsignalled is how many inline sends in a row may go without a completion.
	maxUnsignalled = sendDepth/2 - 1

	// Without credit, bodies up to maxHeld gather in Go's heap, so that a fast sender puts more
	// in each send and a stopped peer holds no registered buffer.
	maxHeld = 1 << 10
)

// A packetBuffer is the frames for one send.
type packetBuffer struct {
	buffer common.Buffer
	size   int
}

// A postedSend is a send that has been posted.
type postedSend struct {
	buffer      common.Buffer
	unsignalled bool
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.err != nil {
		return false
	}
	var last *packetBuffer
	if n := c.unsent.Len(); n > 0 && c.held == nil {
		last = c.unsent.At(n - 1)
	}
	if last == nil || last.size+common.FrameHeader+len(body) > bufferSize {
		if c.held != nil || c.credit == 0 {
			return c.hold(head, body) || c.refuse()
		}
		if !c.share.HasRoom() {
			return c.refuse()
		}
		last = c.startPacket()
	}
	last.size += common.PutFrame(c.device.pool.Bytes(last.buffer)[last.size:], head, body)
	return true
}

func (c *conn) startPacket() *packetBuffer {
	c.credit--
	c.unsent.Push(packetBuffer{buffer: c.share.Take()})
	return c.unsent.At(c.unsent.Len() - 1)
}

func (c *conn) hold(head *provider.Head, body []byte) bool {
	size, end := len(c.held), len(c.held)+common.FrameHeader+len(body)
	if len(body) > maxHeld || end > maxBody {
		return false
	}
	if c.held == nil {
		c.held = c.device.spare.Get(maxBody)
	}
	c.held = c.held[:end]
	common.PutFrame(c.held[size:], head, body)
	return true
}

// refuse returns false.
func (c *conn) refuse() bool {
	c.refused = true
	if c.credit > 0 {
		c.device.waiters.Add(c) // first, so that the sends ask for a completion
	}
	c.Flush()
	return false
}

func (c *conn) wantsRoom() bool { return c.refused || c.held != nil }

func (c *conn) Flush() {
	if c.err != nil || c.sink == nil {
		return
	}
	d := c.device
	if c.held != nil && c.credit > 0 && c.share.HasRoom() {
		p := c.startPacket()
		p.size = copy(d.pool.Bytes(p.buffer), c.held)
		d.spare.Put(c.held)
		c.held = nil
	}
	d.batch = d.batch[:0]
	// A grant that is due waits for the end of the poll, by when its buffers have been posted again.
	for alone := !d.granting; c.hasUnposted(alone) && c.posted.Len() < sendDepth && d.hasRoomForWork(); {
		alone = alone && !c.greeted
		c.addToBatch()
	}
	d.post(c.session)
	if c.hasUnposted(true) || c.held != nil && c.credit > 0 {
		d.waiters.Add(c)
	}
	if c.credit == 0 && c.wantsRoom() && !c.starving {
		c.starving, d.starved = true, append(d.starved, c)
		d.probe.Set()
	}
}

func (c *conn) hasUnposted(noticeAlone bool) bool {
	return c.unsent.Len() > 0 || !c.greeted || c.probeDue || noticeAlone && c.due()
}

// addToBatch adds the next piece of work.
func (c *conn) addToBatch() {
	d := c.device
	work, buffer := rdma.Work{ID: c.id}, common.NoBuffer
	switch {
	case !c.greeted:
		c.greeted, work.Immediate = true, uint32(greeting)|uint32(c.session.ourExitPort())
	case c.probeDue:
		c.probeDue, work.Op = false, rdma.Probe
	default:
		if c.unsent.Len() > 0 {
			p := c.unsent.Pop()
			work, buffer = d.pool.Work(c.id, p.buffer, p.size), p.buffer
		}
		last := c.unsent.Len() == 0
		n := c.next(d.poller.Postings(), last)
		if last && c.credit == 0 && work.Len > 0 {
			n |= starved
		}
		work.Immediate = uint32(n)
		if c.inline > 0 && int(work.Len) <= c.inline {
			// Nothing can take the buffer before Post has copied it.
			work.Op = c.inlineOp()
			c.share.Put(buffer)
			buffer = common.NoBuffer
		}
	}
	d.batch = append(d.batch, work)
	d.inFlight++
	c.posted.Push(postedSend{buffer, work.Op == rdma.SendUnsignalled})
	c.unsignalled++
	if work.Op != rdma.SendUnsignalled {
		c.unsignalled = 0
	}
}

// probeStarved gives the device something to time out on, for each peer that grants no credit.
func (d *device) probeStarved() {
	d.starved = slices.DeleteFunc(d.starved, func(c *conn) bool {
		c.starving = c.err == nil && c.credit == 0 && c.wantsRoom()
		if c.starving && c.posted.Len() <= c.unsignalled {
			c.probeDue = true
			d.waiters.Add(c)
		}
		return !c.starving
	})
	if len(d.starved) > 0 {
		d.probe.Set()
	}
}

// inlineOp spares most small sends a completion. An idle conn's unsignalled sends count as in
// flight for ever, so all of them together may take only half of the device's room.
// While anyone waits, the completion is needed: it tells them that a buffer is free.
func (c *conn) inlineOp() rdma.Op {
	if c.unsignalled < maxUnsignalled && c.device.inFlight < c.device.maxWork/2 && c.device.waiters.Empty() {
		return rdma.SendUnsignalled
	}
	return rdma.SendInline
}

// Resume implements [common.Waiter].
func (c *conn) Resume() {
	c.Flush()
	switch {
	case !c.refused || c.err != nil || c.credit == 0:
	case c.held == nil && c.share.HasRoom():
		c.refused = false
		c.sink.Writable()
	default:
		c.device.waiters.Add(c)
	}
}

// A success also ends the unsignalled sends before it. A failure may be an unsignalled send's own.
func (c *conn) completed(err error) {
	for c.posted.Len() > 0 {
		f := c.posted.Pop()
		c.device.inFlight--
		c.share.Put(f.buffer)
		if !f.unsignalled || err != nil {
			break
		}
	}
	if err != nil {
		c.failed(err)
	}
}
