package verbs

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
)

// sendDepth is how many sends a conn may have posted. Later frames gather in its
// buffers meanwhile, so a fast sender's share ever fewer sends.
const sendDepth = 32

// A conn carries frames over one reliable queue pair.
//
// It is no [provider.Prober], because the device is one already: it retries for
// ever while the peer has no room, and fails the queue pair when nothing answers.
type conn struct {
	session *session
	device  *device
	sink    provider.Sink // nil until an accepted conn is confirmed
	id      uint64        // in the device's users, once ready
	qp      uint32
	inline  int
	err     error // set once it is down or closed

	unsent  fifo.Queue[parcel]
	posted  fifo.Queue[buffer]
	held    int // buffers, in both
	refused bool
	waiting bool

	exposed map[provider.Key]rdma.Region
	reader  *reader
}

// A parcel is the frames for one send.
type parcel struct {
	buffer buffer
	size   int
}

func newConn(s *session, sink provider.Sink) *conn {
	c := &conn{session: s, device: s.device, sink: sink}
	s.user = c
	return c
}

func (c *conn) ready() {
	d, qp := c.device, c.session.qp
	c.id, c.qp, c.inline = d.users.Add(c), qp.Number(), qp.MaxInline()
	d.conns[c.qp] = c
	if c.sink != nil && c.err == nil {
		// An empty send tells the acceptor that we can receive.
		c.unsent.Push(parcel{buffer: noBuffer})
		c.Flush()
		c.sink.Up()
	}
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.err != nil {
		return false
	}
	var last *parcel
	if n := c.unsent.Len(); n > 0 {
		last = c.unsent.At(n - 1)
	}
	if last == nil || last.buffer == noBuffer || last.size+frameHeader+len(body) > bufferSize {
		if !c.device.hasBuffer(c.held) {
			c.refused = true
			c.Flush()
			c.await()
			return false
		}
		c.held++
		c.unsent.Push(parcel{buffer: c.device.take()})
		last = c.unsent.At(c.unsent.Len() - 1)
	}
	last.size += putFrame(c.device.pool.bytes(last.buffer)[last.size:], head, body)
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
		work := d.pool.work(c.id, p.buffer, p.size)
		if p.buffer != noBuffer && p.size <= c.inline {
			// Nothing can take the buffer before Post has copied it.
			work.Op = rdma.SendInline
			c.release(p.buffer)
			p.buffer = noBuffer
		}
		d.batch = append(d.batch, work)
		d.inFlight++
		c.posted.Push(p.buffer)
	}
	if len(d.batch) > 0 {
		if err := c.session.qp.Post(d.batch); err != nil {
			c.session.end(err) // Down follows from Poll
		}
	}
	if c.unsent.Len() > 0 {
		c.await()
	}
}

func (c *conn) await() {
	if !c.waiting {
		c.waiting = true
		c.device.await(c)
	}
}

func (c *conn) resume() {
	c.waiting = false
	c.Flush()
	switch {
	case !c.refused || c.err != nil:
	case c.device.hasBuffer(c.held):
		c.refused = false
		c.sink.Writable()
	default:
		c.await()
	}
}

func (c *conn) release(b buffer) {
	if b != noBuffer {
		c.held--
		c.device.give(b)
	}
}

func (c *conn) completed(err error) {
	if c.posted.Len() > 0 {
		c.device.inFlight--
		c.release(c.posted.Pop())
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
	for len(data) > 0 && c.err == nil {
		head, body, rest := cutFrame(data)
		if head == nil {
			c.failed(provider.ErrCorrupt)
			return
		}
		c.sink.Frame(head, body)
		data = rest
	}
}

func (c *conn) failed(err error) {
	for c.unsent.Len() > 0 {
		c.release(c.unsent.Pop().buffer)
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
	for key := range c.exposed {
		c.Revoke(key)
	}
}
