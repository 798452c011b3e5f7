package failover

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/wire"
	"github.com/weft-fabric/weft/multirail"
)

// Whoever moves bulk data reports each chunk here, unless its connection is lossless. That is
// how connections are measured and judged.

// Lane returns the connection's measure for sending, brought up to date.
func (c *Conn) Lane() *multirail.Lane {
	most := MaxChunks
	if c.flowOf != nil {
		most = maxFlowChunks
	}
	c.sendLane.RTT, c.sendLane.Blocked = c.RTT(), c.Blocked || c.chunks >= most
	return &c.sendLane
}

// ChunkSent records a chunk, and how many more bytes wait to be sent.
func (c *Conn) ChunkSent(bytes, backlog int) {
	task := c.stream.task
	now := task.Now()
	c.chunks++
	c.sendLane.Sent(now, bytes)
	if f := c.flowOf; f != nil {
		f.count.Sent(now)
		if !c.health.Pinging() {
			c.health.Ping(now) // the next acknowledgement stands for the pong
		}
	}
	c.Main().flowSet().demand(c, bytes, backlog)
	task.TickSoon()
}

// ChunkAcked records that a chunk has arrived.
func (c *Conn) ChunkAcked(bytes int) {
	now := c.stream.task.ExactNow()
	c.chunks--
	c.sendLane.Acked(now, bytes)
	c.stream.paths.monitor.chunks.Progress()
	f := c.flowOf
	if f == nil {
		return
	}
	c.usedAt = now
	c.health.Pong(now)
	want, recovered := f.count.Want(), c.chunks == 0 && c.health.Suspect()
	if c.chunks > 0 {
		c.health.Ping(now)
	} else {
		c.health.Readmit()
	}
	f.count.Acked(now, multirail.FlowAck{
		Bytes: bytes, Busy: f.main.sendingChunks(), Flows: len(f.inUse), Most: f.most(), RTT: c.RTT(), Frugal: now < f.paths.frugalUntil,
	})
	if recovered || f.count.Want() != want {
		f.choose()
	}
}

// SmallAccess records a request whose caller waits for little but the round trip.
func (s *Paths) SmallAccess() { s.frugalUntil = s.task.Now() + time.Second }

// AcknowledgeChunk answers a chunk that has come on this connection.
func (c *Conn) AcknowledgeChunk(chunk *wire.Header) {
	ack := wire.Header{Kind: wire.ChunkAck, Flags: chunk.Flags, A: chunk.A, B: chunk.B}
	if c.flowOf != nil {
		ack.Conn = c.ID
	}
	c.ChunkArriving()
	c.Main().Post(ack, nil)
}

// ChunkArriving records that some of a chunk has come.
func (c *Conn) ChunkArriving() {
	c.usedAt = c.stream.task.Now()
	c.Heard()
}

// sendingChunks reports whether a main connection or its flows have any in flight.
func (c *Conn) sendingChunks() bool {
	return c.chunks > 0 || slices.ContainsFunc(c.flowList(), func(flow *Conn) bool { return flow.chunks > 0 })
}
