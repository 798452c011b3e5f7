package efa

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const transferDepth = 16

var errNotDirect = errors.New("the connection cannot reach the peer's memory")

// A conn reads, and never writes. Nothing says that a write has reached memory when the peer's
// device acknowledges it, so a message on another rail could overtake it.
func (c *conn) canRead() bool { return c.reads && !c.abandoned && c.stage == open }

func (c *conn) Readiness(buf []byte) provider.Readiness {
	if !c.canRead() {
		return provider.BetterSent
	}
	return c.Exposures.Readiness(buf)
}

func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if !c.canRead() {
		return provider.Key{}, false
	}
	return c.Exposures.Expose(buf)
}

func (c *conn) Lease(buf []byte) (provider.Key, bool) {
	if !c.canRead() {
		return provider.Key{}, false
	}
	return c.Exposures.Lease(buf)
}

func (c *conn) Prepare(buf []byte) provider.Job {
	if !c.canRead() {
		return nil
	}
	return c.Exposures.Prepare(buf)
}

func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	d := c.device
	if !c.canRead() {
		d.port.calls.Post(func() { c.sink.CopyDone(token, errNotDirect) })
		return
	}
	if c.transfers == nil {
		c.transfers = common.NewTransfers(&d.registrar, d.pool.Share(), &d.port.calls, c.sink, c, int(d.MaxRDMA))
	}
	c.transfers.Add(dst, key, token)
	if c.pieces == 0 || len(dst) > maxBody {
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
	for d := c.device; c.pieces < d.depth(transferDepth) && d.mayStart(c.handle); c.pieces++ {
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
