package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

// A conn is the provider.Sink of one connection. It passes each event to the part that owns it.
type conn struct {
	failover.Conn
	e    *Endpoint
	peer *Peer    // nil until it is proven, unless we dialled it
	ring ringConn // the provider's side, if it is one

	handshake *handshake.Handshake // nil once it is established
	lookup    *lookup              // if it only asks who is there
}

func (e *Endpoint) newConn(port *failover.Port, shake *handshake.Handshake) *conn {
	c := &conn{e: e, handshake: shake}
	c.Init(&e.host, port)
	return c
}

func (c *conn) attach(driver provider.Conn) {
	c.Attach(driver)
	if c.handshake != nil {
		_, c.handshake.Terms.CanSeal = driver.(provider.Sealer)
		c.handshake.InMemory = c.Lossless && c.Port.OnThisNode() && !c.handshake.Terms.CanSeal
	}
	if c.Lossless {
		c.ring, _ = driver.(ringConn)
	}
	c.e.ports.use(c.Port)
}

func (c *conn) dial(local, remote provider.Rail) error {
	driver, err := c.Port.Driver.Dial(local, remote, c)
	if err == nil {
		c.attach(driver)
	}
	return err
}

// onFrame is the general form of Frame.
func (c *conn) onFrame(head *provider.Head, body []byte) {
	var h wire.Header
	h.Decode(head)
	if (!c.Established() || h.Kind.Handshake()) && !c.onHandshake(&h, body) {
		return
	}
	p := c.peer
	err := cmp.Or(c.CheckFrame(&h), p.onAck(h.Ack))
	switch {
	case err != nil:
	case h.Kind == wire.Bundle:
		err = c.onBundle(&h, body)
	case h.Kind.Sequenced():
		err = c.onSequenced(&h, body)
	default:
		err = c.onUnsequenced(&h, body)
	}
	p.check(err)
}

func (c *conn) onUnsequenced(h *wire.Header, body []byte) error {
	c.Counts.BytesReceived += uint64(len(body))
	c.Heard()
	switch transfers := &c.peer.transfers; h.Kind {
	case wire.Chunk:
		return transfers.OnChunk(&c.Conn, h, len(body), body)
	case wire.ChunkAck:
		return transfers.OnChunkAck(&c.Conn, h)
	case wire.Pulled:
		transfers.OnPulled(&c.Conn, h)
		return nil
	}
	return c.peer.paths.OnFrame(&c.Conn, h)
}

func (c *conn) onSequenced(h *wire.Header, body []byte) error {
	p := c.peer
	c.Counts.BytesReceived += uint64(len(body))
	next, err := p.stream.Arrive(&c.Conn, h, body)
	if next {
		err = c.dispatch(h, body)
	}
	for next && err == nil {
		var early failover.Frame
		early, next = p.stream.NextEarly()
		if next {
			err = c.dispatch(&early.Header, early.Body)
			c.e.host.Buffers.Put(early.Body)
		}
	}
	if err == nil && p.err == nil {
		p.stream.Acknowledge()
	}
	return err
}

// dispatch acts on a sequenced frame whose turn has come.
func (c *conn) dispatch(h *wire.Header, body []byte) error {
	switch p := c.peer; h.Kind {
	case wire.Message:
		c.Counts.MessagesReceived++
		r := wire.NewReader(body)
		data, payload := readData(h, &r), r.Rest()
		if !r.Done() {
			return errs.Violation("it sent a malformed message")
		}
		return p.in.onMessage(h.A, h.B, data, payload)
	case wire.KeptBundle:
		_, err := c.onBundled(h, body)
		return err
	case wire.Announce:
		c.Counts.MessagesReceived++
		return p.in.onAnnounce(h, body)
	case wire.Withdraw:
		p.in.onWithdraw(h)
	case wire.Finished:
		p.out.onFinished(h)
	case wire.Credit:
		p.out.onCredit(h)
	case wire.Want:
		return p.transfers.OnWant(h, body)
	case wire.Pause:
		p.transfers.OnPause(h)
	case wire.Expose:
		return p.transfers.OnExpose(h, body)
	case wire.Exposed:
		return p.transfers.OnExposed(h, body)
	case wire.Sync:
		p.stream.AcknowledgeNow()
	case wire.Rails:
		return p.paths.Connector.OnRails(h, body)
	case wire.Closing:
		p.closer.onClosing(h)
	case wire.Draining:
		p.drain.onDraining(c.e)
	case wire.Goodbye:
		p.closer.onGoodbye()
	default:
		return p.rma.OnFrame(h, body)
	}
	return nil
}

// Landing implements provider.Sink.
func (c *conn) Landing(head *provider.Head, size, offset int) []byte {
	if parts := c.landing(head, size, offset, 1); len(parts) > 0 {
		return parts[0]
	}
	return nil
}

// LandingParts implements provider.Scatterer.
func (c *conn) LandingParts(head *provider.Head, size, offset int) [][]byte {
	return c.landing(head, size, offset, provider.MaxParts)
}

func (c *conn) landing(head *provider.Head, size, offset, maxParts int) [][]byte {
	var h wire.Header
	if !c.lentChunk(head, &h) {
		return nil
	}
	c.ChunkArriving()
	dst, err := c.peer.transfers.Landing(&c.Conn, &h, size, offset, maxParts)
	c.peer.check(err)
	return dst
}

// Landed implements provider.Sink.
func (c *conn) Landed(head *provider.Head, size int) {
	var h wire.Header
	if c.lentChunk(head, &h) {
		c.Counts.BytesReceived += uint64(size)
		c.peer.check(c.peer.transfers.OnChunk(&c.Conn, &h, size, nil))
	}
}

// lentChunk decodes the head of a lent frame, and reports whether to take it.
func (c *conn) lentChunk(head *provider.Head, h *wire.Header) bool {
	h.Decode(head)
	if h.Kind != wire.Chunk {
		c.Down(errs.Violation("it lent a " + h.Kind.String()))
		return false
	}
	return c.Established() || c.onHandshake(h, nil)
}

// Offload implements provider.Offloader.
func (c *conn) Offload(job provider.Job) bool {
	if c.Established() {
		c.peer.task.Offload(schedule.Job{Work: job})
	}
	return c.Established()
}

// OffloadLent implements provider.Offloader.
func (c *conn) OffloadLent(job provider.Job, token uint64) bool {
	return c.Established() && c.peer.transfers.OffloadLent(job, token)
}

// OffloadLanding implements provider.Offloader.
func (c *conn) OffloadLanding(job provider.Job, head *provider.Head) bool {
	var h wire.Header
	h.Decode(head)
	return c.Established() && c.peer.transfers.OffloadLanding(job, &h)
}

// CopyDone implements provider.Sink.
func (c *conn) CopyDone(token uint64, err error) { c.peer.transfers.OnCopyDone(token, err) }

// Down implements provider.Sink. The engine also calls it to give up on a connection.
func (c *conn) Down(err error) {
	if errors.Is(err, provider.ErrAltered) && !c.Closed() {
		c.countAltered(err)
	}
	if errors.Is(err, provider.ErrCorrupt) {
		err = fmt.Errorf("%w: %w", errs.ErrProtocol, err)
	}
	if c.peer != nil {
		c.peer.paths.Fail(&c.Conn, err)
	} else if !c.Closed() {
		c.e.unproven.drop(c, err)
	}
}
