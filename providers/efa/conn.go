package efa

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/kit"
)

var errClosed = errors.New("the connection was closed")

// A stage is how far a conn has come towards its end.
type stage uint8

const (
	held     stage = iota // by the engine
	closed                // and sending what it had taken
	parted                // its last packet is on the way
	released              // nothing of it is left in the device
)

// A conn carries frames between two queue pairs, which know nothing of it.
type conn struct {
	device *device
	id     sessionID
	nonce  uint64 // ours, or for a refusal, that of whoever the stranger asked for
	remote address
	handle *handle
	sink   provider.Sink

	dialling  *time.Timer // until it is up
	err       error       // set once the sink is to hear no more
	stage     stage
	abandoned bool // nothing more is posted
	refusal   bool

	owed     kind // a packet without frames, which goes first
	refused  bool // a frame, so that Writable is due
	waiting  bool // in the device's line
	answered bool // the peer's device has, since Stuck was last called
	unsent   fifo.Queue[parcel]
	share    kit.Share
	sends    int // in flight
	pieces   int // of transfers, in flight
	backoff

	kit.Exposures
	direct    rdma.Abilities // to read and to write, if both devices have them
	transfers *kit.Transfers // nil until the first
}

func (d *device) newConn(id sessionID, remote address) (*conn, error) {
	h, err := d.acquire(remote.GID)
	if err != nil {
		return nil, err
	}
	c := &conn{device: d, id: id, nonce: d.address.Nonce, remote: remote, handle: h, share: d.pool.Share()}
	d.conns[id] = c
	return c, nil
}

func (c *conn) deliver(data []byte) {
	for len(data) > 0 && c.err == nil {
		head, body, rest := kit.CutFrame(data, maxBody)
		if head == nil {
			c.fail(provider.ErrCorrupt)
			return
		}
		c.sink.Frame(head, body)
		data = rest
	}
}

// Stuck relies on the peer's device, which answers for a process that is stopped: it
// takes the packet, or says that there is no room. A device that retries for ever
// keeps that answer to itself, and then only its own timeout tells of silence.
func (c *conn) Stuck() bool {
	answered := c.answered
	c.answered = false
	return !answered && c.sends+c.pieces > 0 && c.device.Has(rdma.CanLimitRetries)
}

// completed ends a job.
func (c *conn) completed(j *job, f fault) {
	c.answered = c.answered || f == noFault || f == notReady
	if j.kind == nothing {
		c.transferred(j.piece, f)
	} else {
		c.sent(j, f)
	}
	if c.stage != held {
		c.await()
	}
}

// blame ends the connection for a fault.
func (c *conn) blame(f fault) {
	d := c.device
	if f == unreachable {
		d.warnOnce(f, "a peer cannot be reached over EFA", f)
	}
	if f == unreachable && c.stage != held {
		// The device can take longer to give up than the engine does. The dial that
		// has followed this one would meet the same fate, so it carries the advice.
		for _, other := range d.conns {
			if other.dialling != nil && other.handle == c.handle {
				other.fail(f)
			}
		}
	}
	c.fail(f)
}

// fail ends the connection, once the frames that arrived before have been delivered.
func (c *conn) fail(err error) {
	if !c.abandoned {
		c.abandon(err)
		c.device.poller.AfterDrain(func() { c.down(err) })
	}
}

func (c *conn) down(err error) {
	if c.err == nil {
		c.err = err
		c.stopDialling()
		c.sink.Down(err)
	}
}

// abandon drops all that has not been posted. The peer finds out when it next sends.
func (c *conn) abandon(err error) {
	c.abandoned, c.owed = true, nothing
	for c.unsent.Len() > 0 {
		c.share.Give(c.unsent.Pop().buffer)
	}
	for c.deferred.Len() > 0 {
		c.device.spilled.Put(c.deferred.Pop())
	}
	if c.transfers != nil {
		c.transfers.Fail(err)
	}
	if c.stage != held {
		c.await()
	}
}

// Close goes on sending the frames that it took, and then a disconnect.
func (c *conn) Close() {
	if c.dialling != nil {
		c.stopDialling()
		c.abandon(errClosed) // a reply will be refused
	}
	c.err, c.stage = errClosed, closed
	c.RevokeAll()
	if c.transfers != nil {
		c.transfers.Fail(errClosed)
	}
	c.Flush()
}

// wind takes a conn that the engine has closed towards its release.
func (c *conn) wind() {
	d, quiet := c.device, c.sends == 0 && !c.hasUnposted()
	if quiet && c.stage == closed && !c.abandoned {
		c.stage, c.owed = parted, disconnect
		return
	}
	if c.abandoned = c.abandoned || quiet; c.abandoned && d.conns[c.id] == c {
		delete(d.conns, c.id)
	}
	if quiet && c.pieces == 0 && c.stage != released {
		c.stage = released
		d.release(c.remote.GID)
		if c.refusal {
			d.refusals--
		}
	}
}
