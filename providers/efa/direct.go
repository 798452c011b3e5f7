package efa

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma/kit"
)

// Bulk data is read, and never written. Every device that can write can also read, and
// a read is as free of copies. But an SRD write cannot be called back: one that was held
// up on a failed rail would land after its buffer had been returned, or after a newer
// write, and only the writer could know when that danger had passed.

const (
	readDepth = 16

	// Registering takes a command to the device at each end, so less than this is sent.
	minExposed = 256 << 10
)

var errCannotRead = errors.New("the connection cannot read the peer's memory")

func (c *conn) canRead() bool {
	return c.peerReads && c.device.canRead() && !c.abandoned && c.stage == held
}

func (c *conn) Expose(buf []byte) (provider.Key, bool) {
	if len(buf) < minExposed || !c.canRead() {
		return provider.Key{}, false
	}
	return c.Add(&c.device.registrar, buf)
}

func (c *conn) Read(dst []byte, key provider.Key, token uint64) {
	d := c.device
	if !c.canRead() {
		d.port.mail.Post(func() { c.sink.ReadDone(token, errCannotRead) })
		return
	}
	if c.reads == nil {
		c.reads = kit.NewReads(&d.registrar, d.pool, &d.port.mail, c.sink, int(d.MaxRead))
	}
	c.reads.Add(dst, key, token)
	if c.fetches == 0 || len(dst) > kit.MaxBounced {
		c.Flush()
	} else {
		c.await() // so that a run of small reads is posted together
	}
}

func (c *conn) Recall(token uint64) {
	if c.reads != nil {
		c.reads.Recall(token)
	}
}

func (c *conn) startReads() {
	for d := c.device; c.fetches < readDepth && d.jobs.Len() < d.maxJobs; c.fetches++ {
		work, piece, ok := c.reads.Cut()
		if !ok {
			break
		}
		c.start(work, job{piece: piece})
	}
	if c.reads.Waiting() {
		c.await()
	}
}

func (c *conn) fetched(piece kit.Piece, f fault) {
	c.fetches--
	switch {
	case c.device.port.closing: // outside Poll, so the sink must not hear
		piece.Drop()
	case f == noFault:
		c.reads.Complete(piece, nil)
	case f == notExposed || f == unknownPeer: // the peer has revoked the key, or closed
		c.reads.Complete(piece, f)
	default:
		c.blame(f)
		c.reads.Complete(piece, f)
	}
}
