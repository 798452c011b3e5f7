package fabrictest

import (
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A conn is a Conn under its strictSink, in either process.
type conn struct {
	sinkHandle
	port *port
}

type sinkHandle = handle[*strictSink]

// connState is what a strictSink has seen so far.
type connState struct {
	Up, Refused      bool
	Down             error
	Sent             int
	Arrived, Highest int  // how many frames have, and the highest of their numbers
	Lender, Direct   bool // the Conn has these interfaces
}

var (
	connStateOf = remote(func(h sinkHandle) connState {
		s := h.local()
		_, lender := s.conn.(provider.Lender)
		_, direct := s.conn.(provider.Direct)
		return connState{s.up, s.refused, portable(s.down), s.sent, len(s.arrivals), s.highest, lender, direct}
	})
	connArrivals = remote(func(h sinkHandle) []int { return h.local().arrivals })
	connSend     = remote(func(h sinkHandle, sizes []int) int { return h.local().trySend(sizes...) })
	connFlush    = remote(func(h sinkHandle) { h.local().conn.Flush() })
	connClose    = remote(func(h sinkHandle) { h.local().close() })
)

func (c *conn) state() connState                 { return connStateOf(c.sinkHandle) }
func (c *conn) arrivals() []int                  { return connArrivals(c.sinkHandle) }
func (c *conn) trySend(sizes ...int) (taken int) { return connSend(c.sinkHandle, sizes) }
func (c *conn) flush()                           { connFlush(c.sinkHandle) }
func (c *conn) close()                           { connClose(c.sinkHandle) }

// sendNow tries one frame, and flushes.
func (c *conn) sendNow(size int) {
	c.trySend(size)
	c.flush()
}

// alive is state, for a connection that must not go down.
func (c *conn) alive() connState {
	state := c.state()
	c.t.ok(state.Down, "the connection went down")
	return state
}

func (c *conn) awaitWritable(ports ...*port) {
	c.t.drive("Writable after a refusal", func() bool { return !c.alive().Refused }, ports...)
}

// sendOrWait repeats try after each Writable, until the Conn takes the frame.
func (c *conn) sendOrWait(try func() bool, ports ...*port) {
	for c.state().Refused || !try() {
		c.flush()
		c.awaitWritable(ports...)
	}
}

// send is sendOrWait for frames of these sizes. It does not flush the last.
func (c *conn) send(sizes []int, ports ...*port) {
	c.sendOrWait(func() bool {
		sizes = sizes[c.trySend(sizes...):]
		return len(sizes) == 0
	}, ports...)
}

// transfer sends frames of these sizes, and waits for all that were ever sent.
func (c *conn) transfer(to *conn, sizes ...int) {
	if len(sizes) > 0 {
		c.send(sizes, c.port, to.port)
	}
	c.flush()
	c.deliver(to)
}

func (c *conn) deliver(to *conn) {
	sent := c.state().Sent
	c.t.drive("every frame that was taken to arrive", func() bool {
		state := to.alive()
		c.t.require(state.Highest < sent, "frame %d arrived, though it was refused", state.Highest)
		return state.Arrived >= sent
	}, c.port, to.port)
}

// fill sends until the Conn refuses, while the other side does not poll.
func (c *conn) fill(size int) { c.fillInBatches(size, min(32, 1+(1<<20)/max(size, 1))) }

func (c *conn) fillInBatches(size, perFlush int) {
	batch := slices.Repeat([]int{size}, perFlush)
	for taken := 0; c.trySend(batch...) == perFlush; taken += perFlush * (size + provider.HeadSize) {
		c.t.require(taken < 128<<20, "Send took 128 MiB for a peer that reads nothing")
		c.flush()
	}
	c.flush()
}

// maxBody is the largest frame that the rules send.
func (c *conn) maxBody() int { return min(c.port.traits.MaxBody, maxPayload) }

// awaitAccept returns the other end of a connection that was dialled to this port.
func (c *conn) awaitAccept(by *port) *conn {
	c.t.drive("Up on one side and Accept on the other", func() bool { return c.alive().Up && by.backlog() > 0 }, c.port, by)
	return by.accept()
}

// connect returns the dialled and the accepted end of a new connection.
func (t *testCase) connect(from, to *port) (dialled, accepted *conn) {
	dialled = from.dial(from.route(to))
	return dialled, dialled.awaitAccept(to)
}

// connection connects two new ports. The accepted end is in the far process.
func (t *testCase) connection() (dialled, accepted *conn) { return t.connect(t.openPorts()) }
