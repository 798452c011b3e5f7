package efa

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// dialTimeout is for a request that was delivered, but never answered.
const dialTimeout = 10 * time.Second

var (
	errNoAnswer      = errors.New("no answer over EFA: the peer is stopped, or another program has its queue pair")
	errHungUp        = errors.New("the peer closed the connection")
	errReset         = errors.New("the peer has given up on the connection")
	errWrongEndpoint = fmt.Errorf("another process has its queue pair: %w", provider.ErrGone)
)

func (d *device) dial(remote address, sink provider.Sink) (provider.Conn, error) {
	c, err := d.newConn(newSessionID(), remote)
	if err != nil {
		return nil, err
	}
	c.sink, c.pendingControl = sink, request
	c.dialling = time.AfterFunc(dialTimeout, func() {
		d.port.calls.Post(func() {
			if c.dialling != nil {
				c.fail(errNoAnswer)
			}
		})
	})
	c.Flush()
	return c, nil
}

// receive takes a packet, which anyone in the security group may have sent.
func (d *device) receive(packet []byte) {
	var h header
	if ok := h.read(packet); !ok {
		return
	}
	switch c := d.conns[h.session]; {
	case c != nil:
		if h.from == c.remote && h.to == d.address.Nonce {
			c.receive(&h, packet[headerSize:])
		}
	case d.failed || h.kind < frames || h.kind > reply: // answering a refusal could start an endless exchange
	case h.to != d.address.Nonce:
		d.refuse(&h, gone)
	case h.kind == request:
		d.accept(&h)
	default:
		d.refuse(&h, reset)
	}
}

func (d *device) accept(h *header) {
	c, err := d.newConn(h.session, h.from)
	if err != nil {
		d.warnOnce(badHandle, "cannot accept an EFA connection", err)
		return
	}
	c.pendingControl, c.reads = reply, d.readsWith(h.direct)
	c.sink = d.port.host.Accept(c)
	c.device.waiters.Add(c)
}

// refuse answers through a conn that is closed from the start.
func (d *device) refuse(h *header, answer kind) {
	if d.closingConns >= maxClosing {
		return
	}
	if c, err := d.newConn(h.session, h.from); err == nil {
		d.closingConns++
		c.nonce, c.pendingControl, c.err, c.stage = h.to, answer, errClosed, disconnecting
		c.device.waiters.Add(c)
	}
}

// receive takes a packet from the connection's other end.
func (c *conn) receive(h *header, data []byte) {
	if c.dialling != nil && c.err == nil && (h.kind == reply || h.kind == frames) {
		c.stopDialling()
		c.reads = c.device.readsWith(h.direct)
		c.sink.Up()
	}
	switch h.kind {
	case frames:
		c.deliver(data)
	case disconnect:
		c.fail(errHungUp)
	case reset:
		c.fail(errReset)
	case gone:
		c.fail(errWrongEndpoint)
	}
}

func (c *conn) stopDialling() {
	if c.dialling != nil {
		c.dialling.Stop()
		c.dialling = nil
	}
}
