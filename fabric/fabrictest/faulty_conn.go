package fabrictest

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
)

// maxHeld plays the part of a socket's send buffer on a silent rail.
const maxHeld = 64

// A link is what the two ends of a connection share. An accepted Conn does not
// say which rail it is on, so the dialler first sends a greeting: one uncounted
// frame with the link's id.
type link struct {
	id                uint64
	rail              *faultyRail
	breaks            int // the rail's, when dialled
	dialler, acceptor *faultyPort
}

// weather is how a link looks from one end.
type weather struct {
	broken     error
	answered   bool // the other end has the greeting
	mute, deaf bool // what we send, or are sent, is held up
}

func (w weather) silent() bool { return w.mute || w.deaf }

type faultyConn struct {
	port  *faultyPort
	link  *link         // nil until greeted, on an accepted connection
	sink  provider.Sink // likewise
	inner provider.Conn // nil once closed

	owesGreeting bool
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

func (c *faultyConn) weather() (w weather) {
	c.port.faulty.mu.Lock()
	defer c.port.faulty.mu.Unlock()
	l := c.link
	switch {
	case c.port.crashed.Load():
		w.broken = errCrashed
	case l.breaks != l.rail.breaks:
		w.broken = l.rail.brokenBy
	}
	w.answered = l.acceptor != nil
	switch {
	case !w.answered: // a dial needs both directions
		w.mute = l.rail.forward || l.rail.backward
		w.deaf = w.mute
	case c.port.index == min(l.dialler.index, l.acceptor.index):
		w.mute, w.deaf = l.rail.forward, l.rail.backward
	default:
		w.mute, w.deaf = l.rail.backward, l.rail.forward
	}
	return w
}

func (c *faultyConn) Send(head *provider.Head, body []byte) bool {
	return c.take(&heldFrame{head: *head, body: body})
}

func (c *faultyConn) take(frame *heldFrame) (taken bool) {
	f := c.port.faulty
	f.mu.Lock()
	f.fireDue(c.link.rail)
	f.mu.Unlock()

	w := c.weather()
	// Nothing may overtake a held frame, even once the rail is mended.
	if w.broken == nil && !w.mute && c.ended == nil && len(c.held) == 0 {
		taken = c.transmit(frame)
	} else if taken = len(c.held) < maxHeld; taken {
		frame.body = bytes.Clone(frame.body)
		c.held = append(c.held, *frame)
	}
	if !taken {
		c.refused = true
		return false
	}
	// Acknowledgements travel against the data, so either silence stops them.
	c.unacked = w.silent()
	f.mu.Lock()
	f.frames++
	c.link.rail.frames++
	f.mu.Unlock()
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
	if c.unacked && c.weather().silent() {
		return true
	}
	prober, ok := c.inner.(provider.Prober)
	return ok && prober.Stuck()
}

func (c *faultyConn) Close() {
	c.closed, c.held = true, nil
	c.hangUp()
}

func (c *faultyConn) hangUp() {
	if c.inner != nil {
		c.inner.Close()
		c.inner = nil
	}
	if c.link != nil {
		c.port.faulty.mu.Lock()
		delete(c.port.faulty.dialling, c.link.id)
		c.port.faulty.mu.Unlock()
	}
}

// live says whether the engine is listening to this connection.
func (c *faultyConn) live() bool { return c.sink != nil && !c.down && !c.closed }

// poll acts on the weather. It runs outside the wrapped port's Poll, where it
// may close a Conn.
func (c *faultyConn) poll() {
	for len(c.failedReads) > 0 {
		token := c.failedReads[0]
		c.failedReads = c.failedReads[1:]
		c.sink.ReadDone(token, c.ended)
	}
	if c.link == nil && c.ended != nil {
		c.Close()
	}
	if !c.live() {
		return
	}
	w := c.weather()
	switch {
	case w.broken != nil:
		c.goDown(w.broken)
	case c.ended != nil:
		if !w.deaf {
			c.goDown(c.ended)
		}
	case !c.up:
		c.connect(w)
	case !w.mute:
		c.unacked = c.unacked && w.deaf
		c.release()
	}
}

func (c *faultyConn) goDown(err error) {
	c.ended, c.down = err, true
	c.hangUp()
	c.sink.Down(err)
}

func (c *faultyConn) connect(w weather) {
	if c.owesGreeting && !w.silent() {
		var greeting provider.Head
		binary.LittleEndian.PutUint64(greeting[:], c.link.id)
		c.owesGreeting = !c.inner.Send(&greeting, nil)
		c.inner.Flush()
	}
	if w.answered {
		c.announce()
	}
}

// announce gives Up, unless the engine has had it.
func (c *faultyConn) announce() {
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

// greeted takes the first frame of an accepted connection.
func (c *faultyConn) greeted(greeting *provider.Head) {
	if c.link = c.port.answerLink(binary.LittleEndian.Uint64(greeting[:])); c.link == nil {
		c.ended = errors.New("dialled from outside this Faulty")
	} else {
		c.up = true
		c.sink = c.port.host.Accept(c.withAbilities())
	}
	c.port.pending.Store(true) // the rail may have broken meanwhile
}

// faultySink hears the wrapped Conn.
type faultySink struct{ *faultyConn }

func (s faultySink) Up() {
	s.owesGreeting = true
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
		s.announce()
		s.sink.Frame(head, body)
	case s.link == nil && s.ended == nil:
		s.greeted(head)
	}
}

func (s faultySink) Landing(head *provider.Head, size, offset int) []byte {
	if !s.live() {
		return nil
	}
	s.announce()
	return s.sink.Landing(head, size, offset)
}

func (s faultySink) Landed(head *provider.Head, size int) {
	if s.live() {
		s.announce()
		s.sink.Landed(head, size)
	}
}

func (s faultySink) ReadDone(token uint64, err error) { s.sink.ReadDone(token, err) }
