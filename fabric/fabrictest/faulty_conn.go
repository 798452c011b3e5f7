package fabrictest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
)

// maxHeld simulates a socket's send buffer on a silent rail.
const maxHeld = 64

type faultyConn struct {
	port  *faultyPort
	link  linkEnd
	sink  provider.Sink // nil until the hello arrives, on an accepted connection
	inner provider.Conn // nil once closed

	owesHello    bool
	up           bool
	refused      bool  // Writable is owed
	unacked      bool  // we have sent since the rail fell silent
	ended        error // the wrapped Conn is down, though the engine may not know
	down, closed bool  // as the engine knows it
	held         []heldFrame
	failedReads  []uint64
}

type heldFrame struct {
	head  provider.Head
	body  []byte
	lent  bool
	token uint64
}

func (c *faultyConn) update(event linkEvent) linkState { return c.port.network.update(c.link, event) }

func (c *faultyConn) Send(head *provider.Head, body []byte) bool {
	return c.take(&heldFrame{head: *head, body: body})
}

func (c *faultyConn) take(frame *heldFrame) (taken bool) {
	w := c.update(frameOffered)
	// Nothing may overtake a held frame, even once the rail is mended.
	if w.Broken == nil && !w.SendHeld && c.ended == nil && len(c.held) == 0 {
		taken = c.transmit(frame)
	} else if len(c.held) < maxHeld {
		taken = true
		frame.body = bytes.Clone(frame.body)
		c.held = append(c.held, *frame)
	}
	if !taken {
		c.update(frameRefused)
		c.refused = true
		return false
	}
	// Acknowledgements travel against the data, so either silence stops them.
	c.unacked = w.silent()
	return true
}

func (c *faultyConn) transmit(frame *heldFrame) bool {
	if frame.lent {
		return c.inner.(provider.Lender).Lend(&frame.head, frame.body, frame.token)
	}
	return c.inner.Send(&frame.head, frame.body)
}

func (c *faultyConn) Flush() {
	if c.inner != nil {
		c.inner.Flush()
	}
}

func (c *faultyConn) Stuck() bool {
	if c.unacked && c.update(noEvent).silent() {
		return true
	}
	prober, ok := c.inner.(provider.Prober)
	return ok && prober.Stuck()
}

func (c *faultyConn) Close() {
	if c.link.Link != 0 && !c.closed {
		c.update(endClosed)
	}
	c.closed, c.held = true, nil
	c.hangUp()
}

func (c *faultyConn) hangUp() {
	if c.inner != nil {
		c.inner.Close()
		c.inner = nil
	}
}

// live says whether the engine is listening to this connection.
func (c *faultyConn) live() bool { return c.sink != nil && !c.down && !c.closed }

// poll acts on the state of the link. It runs outside the wrapped port's Poll, where it
// may close a Conn.
func (c *faultyConn) poll() {
	for len(c.failedReads) > 0 {
		token := c.failedReads[0]
		c.failedReads = c.failedReads[1:]
		c.sink.CopyDone(token, cmp.Or(c.ended, errors.ErrUnsupported))
	}
	if c.sink == nil && c.ended != nil {
		c.Close()
	}
	if !c.live() {
		return
	}
	w := c.update(noEvent)
	switch {
	case w.Broken != nil:
		c.goDown(w.Broken)
	case c.ended != nil:
		if !w.RecvHeld {
			c.goDown(c.ended)
		}
	case !c.up:
		c.connect(w)
	case !w.SendHeld:
		c.unacked = c.unacked && w.RecvHeld
		c.release()
	}
}

func (c *faultyConn) goDown(err error) {
	c.ended, c.down = err, true
	c.hangUp()
	c.sink.Down(err)
}

func (c *faultyConn) connect(w linkState) {
	if c.owesHello && !w.silent() {
		var hello provider.Head
		binary.LittleEndian.PutUint64(hello[:], c.link.Link)
		c.owesHello = !c.inner.Send(&hello, nil)
		c.inner.Flush()
	}
	if w.Answered {
		c.reportUp()
	}
}

// reportUp gives Up, unless the engine has had it.
func (c *faultyConn) reportUp() {
	if !c.up {
		c.up = true
		c.sink.Up()
	}
}

// release sends what was held up, as far as there is room.
func (c *faultyConn) release() {
	if len(c.held) > 0 {
		for len(c.held) > 0 && c.transmit(&c.held[0]) {
			c.held = c.held[1:]
		}
		c.inner.Flush()
	}
	if c.refused && len(c.held) == 0 {
		c.refused = false
		c.sink.Writable()
	}
}

// acceptHello takes the first frame of an accepted connection.
func (c *faultyConn) acceptHello(hello *provider.Head) {
	link := linkEnd{c.port.number, binary.LittleEndian.Uint64(hello[:])}
	wanted := c.port.network.update(link, helloArrived).Answered
	if !wanted {
		c.ended = errors.New("dialled from outside this Faulty")
	} else {
		c.link, c.up = link, true
		c.sink = c.port.host.Accept(c.withOptional())
	}
	c.port.pending.Store(true) // the rail may have broken meanwhile
}

// faultySink is the Sink of the wrapped Conn.
type faultySink struct{ *faultyConn }

func (s faultySink) Up() {
	s.owesHello = true
	s.port.pending.Store(true)
}

func (s faultySink) Writable() { s.port.pending.Store(true) }

func (s faultySink) Down(err error) {
	s.ended = err
	s.port.pending.Store(true)
}

func (s faultySink) Frame(head *provider.Head, body []byte) {
	switch {
	case s.live():
		s.reportUp()
		s.sink.Frame(head, body)
	case s.sink == nil && s.ended == nil:
		s.acceptHello(head)
	}
}

func (s faultySink) Landing(head *provider.Head, size, offset int) []byte {
	if !s.live() {
		return nil
	}
	s.reportUp()
	return s.sink.Landing(head, size, offset)
}

func (s faultySink) Landed(head *provider.Head, size int) {
	if s.live() {
		s.reportUp()
		s.sink.Landed(head, size)
	}
}

func (s faultySink) CopyDone(token uint64, err error) { s.sink.CopyDone(token, err) }

// offloader returns the engine's Sink while that is listening, and runs jobs.
func (s faultySink) offloader() (provider.Offloader, bool) {
	offloader, ok := s.sink.(provider.Offloader)
	return offloader, ok && s.live()
}

func (s faultySink) Offload(job provider.Job) bool {
	offloader, ok := s.offloader()
	return ok && offloader.Offload(job)
}

func (s faultySink) OffloadLent(job provider.Job, token uint64) bool {
	offloader, ok := s.offloader()
	return ok && offloader.OffloadLent(job, token)
}

func (s faultySink) OffloadLanding(job provider.Job, head *provider.Head) bool {
	offloader, ok := s.offloader()
	return ok && offloader.OffloadLanding(job, head)
}
