package verbs

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// sendDepth is how many sends a conn may have posted. Later frames gather in its
// buffers meanwhile, so a fast sender puts more frames in each send.
const sendDepth = 32

// maxUnsignalled is how many inline sends in a row may go without a completion.
const maxUnsignalled = sendDepth/2 - 1

// A conn carries frames over one reliable queue pair.
//
// It needs no [provider.Prober], because the device detects silence: it retries for
// ever while the peer has no room, and fails the queue pair when nothing answers.
type conn struct {
	session *session
	device  *device
	sink    provider.Sink // nil until an accepted conn is confirmed
	id      uint64        // in the device's users, once ready
	qp      uint32
	inline  int
	err     error // set once it is down or closed

	unsent           fifo.Queue[packetBuffer]
	posted           fifo.Queue[postedSend]
	unsignalled      int          // how many of the latest sends asked for no completion
	share            common.Share // the buffers in both
	refused          bool
	common.WaitEntry // in the device's waiters

	common.Exposures
	reader *reader
}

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

func newConn(s *session, sink provider.Sink) *conn {
	c := &conn{session: s, device: s.device, sink: sink, share: s.device.pool.Share()}
	s.user = c
	return c
}

func (c *conn) ready() {
	d, qp := c.device, c.session.qp
	c.id, c.qp, c.inline = d.users.Add(c), qp.Number(), qp.MaxInline()
	d.conns[c.qp] = c
	if c.sink != nil && c.err == nil {
		// An empty send tells the acceptor that we can receive.
		c.unsent.Push(packetBuffer{buffer: common.NoBuffer})
		c.Flush()
		c.sink.Up()
	}
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.err != nil {
		return false
	}
	var last *packetBuffer
	if n := c.unsent.Len(); n > 0 {
		last = c.unsent.At(n - 1)
	}
	if last == nil || last.buffer == common.NoBuffer || last.size+common.FrameHeader+len(body) > bufferSize {
		if !c.share.HasRoom() {
			c.refused = true
			c.device.waiters.Add(c)
			c.Flush()
			return false
		}
		c.unsent.Push(packetBuffer{buffer: c.share.Take()})
		last = c.unsent.At(c.unsent.Len() - 1)
	}
	last.size += common.PutFrame(c.device.pool.Bytes(last.buffer)[last.size:], head, body)
	return true
}

func (c *conn) Flush() {
	if c.err != nil {
		return
	}
	d := c.device
	d.batch = d.batch[:0]
	for c.unsent.Len() > 0 && c.posted.Len() < sendDepth && d.inFlight < maxWork {
		p := c.unsent.Pop()
		work := d.pool.Work(c.id, p.buffer, p.size)
		if p.buffer != common.NoBuffer && p.size <= c.inline {
			// Nothing can take the buffer before Post has copied it.
			work.Op = c.inlineOp()
			c.share.Put(p.buffer)
			p.buffer = common.NoBuffer
		}
		d.batch = append(d.batch, work)
		d.inFlight++
		c.posted.Push(postedSend{p.buffer, work.Op == rdma.SendUnsignalled})
		c.unsignalled++
		if work.Op != rdma.SendUnsignalled {
			c.unsignalled = 0
		}
	}
	if len(d.batch) > 0 {
		if err := c.session.qp.Post(d.batch); err != nil {
			c.session.end(err) // Down follows from Poll
		}
	}
	if c.unsent.Len() > 0 {
		c.device.waiters.Add(c)
	}
}

// inlineOp spares most small sends a completion. An idle conn's unsignalled sends count as in
// flight for ever, so all of them together may take only half of the device's room.
// While anyone waits, the completion is needed: it tells them that a buffer is free.
func (c *conn) inlineOp() rdma.Op {
	if c.unsignalled < maxUnsignalled && c.device.inFlight < maxWork/2 && c.device.waiters.Empty() {
		return rdma.SendUnsignalled
	}
	return rdma.SendInline
}

// Resume implements [common.Waiter].
func (c *conn) Resume() {
	c.Flush()
	switch {
	case !c.refused || c.err != nil:
	case c.share.HasRoom():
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

func (c *conn) receive(data []byte) {
	if c.sink == nil && c.err == nil {
		close(c.session.confirmed)
		c.sink = c.device.port.host.Accept(c)
	}
	if err := common.DeliverFrames(c.sink, data, maxBody, &c.err); err != nil {
		c.failed(err)
	}
}

func (c *conn) failed(err error) {
	for c.unsent.Len() > 0 {
		c.share.Put(c.unsent.Pop().buffer)
	}
	if c.err != nil {
		return
	}
	c.err = err
	c.session.end(err)
	if c.sink != nil {
		c.sink.Down(err)
	}
}

func (c *conn) released() {
	d := c.device
	d.users.Remove(c.id)
	if d.conns[c.qp] == c { // its number may be another's by now
		delete(d.conns, c.qp)
	}
	for c.posted.Len() > 0 {
		c.completed(nil)
	}
}

func (c *conn) Close() {
	c.err = errClosed
	c.session.end(errClosed)
	c.RevokeAll()
}
