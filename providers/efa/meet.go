package efa

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// dialPatience is for a request that was delivered, but never answered.
const dialPatience = 10 * time.Second

var (
	errNoAnswer = errors.New("no answer over EFA: the peer is stopped, or another program has its queue pair")
	errHungUp   = errors.New("the peer closed the connection")
	errReset    = errors.New("the peer has given up on the connection")
	errNotHere  = fmt.Errorf("another process has its queue pair: %w", provider.ErrGone)
)

func (d *device) dial(remote address, sink provider.Sink) (provider.Conn, error) {
	c, err := d.newConn(newSessionID(), remote)
	if err != nil {
		return nil, err
	}
	c.sink, c.owed = sink, request
	c.dialling = time.AfterFunc(dialPatience, func() {
		d.port.mail.Post(func() {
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
	if !h.read(packet) {
		return
	}
	switch c := d.conns[h.session]; {
	case c != nil:
		if h.from == c.remote && h.to == d.address.Nonce {
			c.receive(&h, packet[headerSize:])
		}
	case d.failed || h.kind < frames || h.kind > reply: // an answer to an ending could go on for ever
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
	c.owed, c.direct = reply, h.direct&d.direct()
	c.sink = d.port.host.Accept(c)
	c.device.line.Join(c)
}

// refuse answers through a conn that is closed from the start.
func (d *device) refuse(h *header, answer kind) {
	if d.parting >= maxParting {
		return
	}
	if c, err := d.newConn(h.session, h.from); err == nil {
		d.parting++
		c.nonce, c.owed, c.err, c.stage = h.to, answer, errClosed, parted
		c.device.line.Join(c)
	}
}

// receive takes a packet from the connection's other end.
func (c *conn) receive(h *header, data []byte) {
	if c.dialling != nil && c.err == nil && (h.kind == reply || h.kind == frames) {
		c.stopDialling()
		c.direct = h.direct & c.device.direct()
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
		c.fail(errNotHere)
	}
}

func (c *conn) stopDialling() {
	if c.dialling != nil {
		c.dialling.Stop()
		c.dialling = nil
	}
}
