package efa

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

var errClosed = errors.New("the connection was closed")

// maxClosing bounds the conns that the engine does not hold, and so what unknown senders can
// cost. Past it a peer gets no last packet, and finds out when it next sends.
const maxClosing = 1024

// A stage is how far a conn has come towards its end.
type stage uint8

const (
	open          stage = iota // the engine holds it
	closed                     // and sending what it had taken
	disconnecting              // its last packet is on the way
	released                   // nothing of it is left in the device
)

// A conn carries frames between two queue pairs, which know nothing of it.
type conn struct {
	device *device
	id     sessionID
	nonce  uint64 // ours, or for a refusal, that of the endpoint that was asked for
	remote address
	handle *handle
	sink   provider.Sink

	dialling  *time.Timer // until it is up
	err       error       // set once the sink is to get no more calls
	stage     stage
	abandoned bool // nothing more is posted

	pendingControl   kind   // a packet without frames, which goes first
	refused          bool   // a frame, so that Writable is due
	common.WaitEntry        // in the device's waiters
	answers          uint32 // the handle's, when Stuck was last called
	unsent           fifo.Queue[packetBuffer]
	share            common.Share
	sends            int // in flight
	pieces           int // of transfers, in flight
	backoff

	common.Exposures
	reads     bool              // the two devices can read each other's memory
	transfers *common.Transfers // nil until the first
}

func (d *device) newConn(id sessionID, remote address) (*conn, error) {
	h, err := d.acquire(remote.GID)
	if err != nil {
		return nil, err
	}
	c := &conn{device: d, id: id, nonce: d.address.Nonce, remote: remote, handle: h, share: d.pool.Share(), answers: h.answers}
	c.Registrar = &d.registrar
	d.conns[id] = c
	return c, nil
}

func (c *conn) deliver(data []byte) {
	if err := common.DeliverFrames(c.sink, data, maxBody, &c.err); err != nil {
		c.fail(err)
	}
}

// Stuck relies on the peer's device, which answers for a process that is stopped: it
// takes the packet, or says that there is no room. A device that retries for ever
// keeps that answer to itself, and then only its own timeout tells of silence.
func (c *conn) Stuck() bool {
	h := c.handle
	silent := h.ops > 0 && h.answers == c.answers
	c.answers = h.answers
	// It may be waiting for the queue entries that other conns to the same device hold.
	return silent && (c.sends+c.pieces > 0 || c.Queued()) && c.device.Has(rdma.CanLimitRetries)
}

// completed ends an operation.
func (c *conn) completed(o *operation, f fault) {
	c.handle.completed(f)
	if o.kind == nothing {
		c.transferred(o.piece, f)
	} else {
		c.sent(o, f)
	}
	if c.stage != open {
		c.device.waiters.Add(c)
	}
}

// failWith ends the connection for a fault.
func (c *conn) failWith(f fault) {
	d := c.device
	if f == unreachable {
		d.warnOnce(f, "a peer cannot be reached over EFA", f)
	}
	if f.timeout() {
		// Other dials and last packets would time out too, one at a time. Failing a later dial
		// also reports the advice, if the engine has closed the one that timed out.
		for _, other := range d.conns {
			if other.handle == c.handle && (other.dialling != nil || other.stage != open) {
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
	c.abandoned, c.pendingControl = true, nothing
	for c.unsent.Len() > 0 {
		c.share.Put(c.unsent.Pop().buffer)
	}
	for c.deferred.Len() > 0 {
		c.device.spilled.Put(c.deferred.Pop())
	}
	if c.transfers != nil {
		c.transfers.Fail(err)
	}
	if c.stage != open {
		c.device.waiters.Add(c)
	}
}

// Close goes on sending the frames that it took, and then a disconnect.
func (c *conn) Close() {
	d := c.device
	d.closingConns++
	if c.dialling != nil || d.closingConns > maxClosing {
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

// advanceClose takes a conn that the engine has closed towards its release.
func (c *conn) advanceClose() {
	d, drained := c.device, c.sends == 0 && !c.hasUnposted()
	if drained && c.stage == closed && !c.abandoned {
		c.stage, c.pendingControl = disconnecting, disconnect
		return
	}
	c.abandoned = c.abandoned || drained
	if c.abandoned && d.conns[c.id] == c {
		delete(d.conns, c.id)
	}
	if drained && c.pieces == 0 && c.stage != released {
		c.stage = released
		d.release(c.remote.GID)
		d.closingConns--
	}
}
