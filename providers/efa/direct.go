package efa

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const (
	transferDepth = 16

	// Registering takes a command to the device at each end, so a shorter message is sent.
	minExposed = 256 << 10
)

var errNotDirect = errors.New("the connection cannot reach the peer's memory")

func (c *conn) can(a rdma.Abilities) bool { return c.direct&a != 0 && !c.abandoned && c.stage == open }

func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if len(buf) < minExposed || !c.can(rdma.CanRead) {
		return provider.Key{}, false
	}
	return c.Add(&c.device.registrar, buf, rdma.RemoteRead)
}

func (c *conn) Prepare(buf []byte) provider.Job {
	if len(buf) < minExposed || !c.can(rdma.CanRead) {
		return nil
	}
	return c.PrepareWith(&c.device.registrar, buf)
}

// ExposeWritable takes any size, since its key serves many writes.
func (c *conn) ExposeWritable(buf []byte) (provider.Key, bool) {
	if !c.can(rdma.CanWrite) {
		return provider.Key{}, false
	}
	return c.Add(&c.device.registrar, buf, rdma.LocalWrite|rdma.RemoteWrite)
}

func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	c.transfer(rdma.Read, rdma.CanRead, dst, key, token)
}

// Write succeeds when the peer's device has acknowledged every piece. No region has
// relaxed ordering, so nothing that the device delivers afterwards overtakes the bytes.
func (c *conn) Write(src []byte, key provider.Key, token uint64) {
	c.transfer(rdma.Write, rdma.CanWrite, src, key, token)
}

func (c *conn) transfer(op rdma.Op, needs rdma.Abilities, buf []byte, key provider.Key, token uint64) {
	d := c.device
	if !c.can(needs) {
		d.port.calls.Post(func() { c.sink.CopyDone(token, errNotDirect) })
		return
	}
	if c.transfers == nil {
		c.transfers = common.NewTransfers(&d.registrar, d.pool.ShareIn(&c.handle.buffers), &d.port.calls, c.sink, c, int(d.MaxRDMA))
	}
	c.transfers.Add(op, buf, key, token)
	if c.pieces == 0 || len(buf) > common.MaxBounced {
		c.Flush()
	} else {
		c.device.waiters.Add(c) // so that a run of small ones is posted together
	}
}

func (c *conn) Recall(token uint64) {
	if c.transfers != nil {
		c.transfers.Recall(token)
	}
}

func (c *conn) startTransfers() {
	for d := c.device; c.pieces < transferDepth && d.mayStart(c.handle); c.pieces++ {
		work, piece, ok := c.transfers.Cut()
		if !ok {
			break
		}
		c.start(work, operation{piece: piece})
	}
	if c.transfers.Waiting() {
		c.device.waiters.Add(c)
	}
}

func (c *conn) transferred(piece common.Piece, f fault) {
	c.pieces--
	switch {
	case c.device.port.closing: // outside Poll, so the sink must not be called
		c.device.unreported = append(c.device.unreported, piece)
	case f == noFault:
		c.transfers.Complete(piece, nil)
	case f == notExposed || f == unknownPeer: // the peer has revoked the key, or closed
		c.transfers.Complete(piece, f)
	default:
		c.failWith(f)
		c.transfers.Complete(piece, f)
	}
}
