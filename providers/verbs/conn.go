package verbs

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

// A conn carries frames over one reliable queue pair.
//
// It needs no [provider.Prober], because the device detects silence: it fails the queue
// pair when nothing answers a send or, while there is no credit, a probe.
type conn struct {
	session *session
	device  *device
	sink    provider.Sink // nil until an accepted conn is confirmed
	id      uint64        // in the device's users, once ready
	qp      uint32
	inline  int
	err     error // set once it is down or closed

	ledger
	heardAt  uint64 // in the device's receives
	greeted  bool   // the peer
	held     []byte // small frames that wait for credit
	starving bool   // it is in the device's starved
	probeDue bool

	unsent           fifo.Queue[packetBuffer] // each has taken its credit
	posted           fifo.Queue[postedSend]
	unsignalled      int          // how many of the latest sends asked for no completion
	share            common.Share // the buffers in both
	refused          bool
	common.WaitEntry // in the device's waiters

	common.Exposures
	reader *reader
}

func newConn(s *session, sink provider.Sink) *conn {
	c := &conn{session: s, device: s.device, sink: sink, share: s.device.pool.Share(), ledger: newLedger()}
	c.Registrar = &s.device.registrar
	s.user = c
	return c
}

func (c *conn) ready() {
	d, qp := c.device, c.session.qp
	c.id, c.qp, c.inline = d.users.Add(c), qp.Number(), qp.MaxInline()
	d.conns[c.qp], c.heardAt = c, d.receives.count+1
	d.auditSoon()
	if c.sink != nil && c.err == nil {
		c.Flush() // the greeting tells the acceptor that we can receive
		c.sink.Up()
	}
}

func (c *conn) receive(data []byte, n notice) {
	c.heardAt = c.device.receives.count
	if c.sink == nil && c.err == nil {
		close(c.session.confirmed)
		c.sink = c.device.port.host.Accept(c)
		c.device.waiters.Add(c) // to greet it
	}
	if n&greeting != 0 {
		select {
		case c.session.theirExitPort <- uint16(n):
		default:
		}
	} else if c.err == nil {
		c.takeNotice(n, len(data) > 0)
	}
	if err := common.DeliverFrames(c.sink, data, maxBody, &c.err); err != nil {
		c.failed(err)
	}
}

func (c *conn) takeNotice(n notice, frames bool) {
	d := c.device
	c.take(n, frames, d.poller.Postings())
	if n&returning != 0 && c.loan == recalled {
		d.endLoan(c)
	} else if n&starved != 0 && c.loan == noLoan {
		d.lend(c)
	}
	due := c.due()
	if due || c.credit > 0 && c.wantsRoom() {
		d.granting = d.granting || due
		d.waiters.Add(c)
	}
}

func (c *conn) failed(err error) {
	for c.unsent.Len() > 0 {
		c.share.Put(c.unsent.Pop().buffer)
	}
	c.held = nil
	if c.err != nil {
		return
	}
	c.err = err
	c.session.end(err)
	if c.sink != nil {
		c.sink.Down(err)
	}
}

func (c *conn) released() {
	d := c.device
	d.users.Remove(c.id)
	d.endLoan(c)
	d.auditSoon()
	if d.conns[c.qp] == c { // its number may be another's by now
		delete(d.conns, c.qp)
	}
	for c.posted.Len() > 0 {
		c.completed(nil)
	}
}

func (c *conn) Close() {
	c.err = errClosed
	c.session.end(errClosed)
	c.RevokeAll()
}
