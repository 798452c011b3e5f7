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

// maxParting bounds the conns that the engine does not hold, and so what strangers can
// cost. Past it a peer gets no last packet, and finds out when it next sends.
const maxParting = 1024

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

	owed      kind   // a packet without frames, which goes first
	refused   bool   // a frame, so that Writable is due
	kit.Place        // in the device's line
	answers   uint32 // the handle's, when Stuck was last called
	unsent    fifo.Queue[parcel]
	share     kit.Share
	sends     int // in flight
	pieces    int // of transfers, in flight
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
	c := &conn{device: d, id: id, nonce: d.address.Nonce, remote: remote, handle: h, share: d.pool.ShareIn(&h.buffers), answers: h.answers}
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
	h := c.handle
	silent := h.jobs > 0 && h.answers == c.answers
	c.answers = h.answers
	// It may be waiting for the places that other conns to the same device hold.
	return silent && (c.sends+c.pieces > 0 || c.InLine()) && c.device.Has(rdma.CanLimitRetries)
}

// completed ends a job.
func (c *conn) completed(j *job, f fault) {
	c.handle.completed(f)
	if j.kind == nothing {
		c.transferred(j.piece, f)
	} else {
		c.sent(j, f)
	}
	if c.stage != held {
		c.device.line.Join(c)
	}
}

// blame ends the connection for a fault.
func (c *conn) blame(f fault) {
	d := c.device
	if f == unreachable {
		d.warnOnce(f, "a peer cannot be reached over EFA", f)
	}
	if f.timeout() {
		// Other dials and last packets would meet the same fate, one at a time. A dial
		// carries the advice too, if the engine has tired of the one that met it.
		for _, other := range d.conns {
			if other.handle == c.handle && (other.dialling != nil || other.stage != held) {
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
		c.device.line.Join(c)
	}
}

// Close goes on sending the frames that it took, and then a disconnect.
func (c *conn) Close() {
	d := c.device
	if d.parting++; c.dialling != nil || d.parting > maxParting {
		c.stopDialling()
		c.abandon(errClosed) // what the peer sends next will be refused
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
		d.parting--
	}
}
