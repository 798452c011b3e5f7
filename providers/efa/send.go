package efa

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// sendDepth is how many sends a conn may have posted. Later frames gather in its
// buffers meanwhile, so a fast sender puts more frames in each packet.
const sendDepth = 16

// A packetBuffer is one packet in a registered buffer.
type packetBuffer struct {
	buffer common.Buffer
	size   int32
}

func (c *conn) Send(head *provider.Head, body []byte) bool {
	if c.abandoned {
		return false
	}
	d := c.device
	var last *packetBuffer
	if n := c.unsent.Len(); n > 0 {
		last = c.unsent.At(n - 1)
	}
	if last == nil || int(last.size)+common.FrameHeader+len(body) > d.maxPacket() {
		if !c.hasRoom() {
			c.refused = true
			c.Flush()
			return false
		}
		c.unsent.Push(c.pack(frames))
		last = c.unsent.At(c.unsent.Len() - 1)
	}
	last.size += int32(common.PutFrame(d.pool.Bytes(last.buffer)[last.size:], head, body))
	return true
}

func (c *conn) hasRoom() bool { return c.share.HasRoom() && !c.congested() }
func (c *conn) hasUnposted() bool {
	return c.pendingControl != nothing || c.deferred.Len() > 0 || c.unsent.Len() > 0
}

// pack starts a packet in a new buffer.
func (c *conn) pack(k kind) packetBuffer {
	d, p := c.device, packetBuffer{c.share.Take(), headerSize}
	h := header{kind: k, direct: d.direct(), session: c.id.other(), to: c.remote.Nonce, from: d.address}
	h.from.Nonce = c.nonce
	h.put(d.pool.Bytes(p.buffer))
	return p
}

// nextPacket returns nothing if there is no packet to post, or no buffer for it.
func (c *conn) nextPacket() (k kind, p packetBuffer) {
	switch room := c.share.HasRoom(); {
	case room && c.pendingControl != nothing:
		k, c.pendingControl = c.pendingControl, nothing
		return k, c.pack(k)
	case room && c.deferred.Len() > 0:
		return frames, c.unspill()
	case c.unsent.Len() > 0:
		return frames, c.unsent.Pop()
	}
	return nothing, p
}

// Flush posts sends and transfers together, in one call to C.
func (c *conn) Flush() {
	if c.stage != open {
		c.advanceClose()
	}
	d := c.device
	if c.abandoned || d.failed {
		return
	}
	d.batch = d.batch[:0]
	for c.sends < d.depth(c.window()) && d.mayStart(c.handle) {
		k, p := c.nextPacket()
		if k == nothing {
			break
		}
		c.sends++
		c.start(d.pool.Work(0, p.buffer, int(p.size)), operation{kind: k, packetBuffer: p})
	}
	if c.transfers != nil {
		c.startTransfers()
	}
	if len(d.batch) > 0 {
		d.activePolls = idlePolls
		if err := d.srd.Post(d.batch); err != nil {
			d.fail(err)
		}
	}
	if !c.backingOff && (c.refused || c.hasUnposted()) {
		c.device.waiters.Add(c)
	}
}

// start adds work to the batch.
func (c *conn) start(work rdma.Work, o operation) {
	d := c.device
	o.conn, o.id = c, d.ops.Add(operation{})
	d.ops.Set(o.id, o)
	c.handle.ops++
	work.ID, work.Handle, work.RemoteQP, work.QKey = o.id, c.handle.Ref(), c.remote.QP, qkey
	d.batch = append(d.batch, work)
}

func (c *conn) sent(o *operation, f fault) {
	c.sends--
	switch {
	case f == noFault:
		c.delay = 0
	case f != notReady || c.retriesAfterClose == maxRetriesAfterClose:
		c.failWith(f)
	case !c.abandoned:
		c.deferPacket(o)
	}
	c.share.Put(o.packetBuffer.buffer)
}

// Resume implements [common.Waiter].
func (c *conn) Resume() {
	c.Flush()
	if c.refused && c.err == nil && !c.abandoned && c.hasRoom() {
		c.refused = false
		c.sink.Writable()
	}
}
