package bulk

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/wire"
)

// Memory that a device must first register is offered with no key. The receiver picks a connection
// for each part and asks for a key to it. So each byte is registered on one device, while earlier
// parts move, and a message that waits for its receive locks nothing.

// partSize makes a registration's fixed cost about a tenth of the whole.
const partSize = 2 << 20

var errNoKey = errors.New("the peer gave no key")

func readiness(c *failover.Conn, buf []byte) provider.Readiness {
	switch {
	case c == nil || c.Direct == nil:
		return provider.BetterSent
	case c.Sharer != nil:
		return c.Sharer.Readiness(buf)
	case c.Preparer != nil:
		return provider.NeedsPreparing
	}
	return provider.Ready
}

// exposeWhole gives an offer the keys that are quick to make, and says whether more can be asked for.
func (t *Transfers) exposeWhole(x *Outgoing, maxKeys int) {
	buf, onRequest := x.memory.Pieces[0].Buf, false
	for _, c := range t.paths.Active {
		switch r := readiness(c, buf); {
		case r == provider.BetterSent:
		case r == provider.NeedsPreparing || len(x.keys) == maxKeys-1:
			onRequest = true
		default:
			x.expose(c, buf)
		}
	}
	if onRequest {
		x.keys, x.allowance = append(x.keys, wire.ConnKey{Conn: wire.AnyConn}), 2*len(buf)+minCopy
	}
}

func (x *Outgoing) expose(c *failover.Conn, buf []byte) (provider.Key, bool) {
	key, ok := c.Direct.Expose(buf)
	if ok {
		x.keys = append(x.keys, wire.ConnKey{Conn: c.ID, Key: key})
	}
	return key, ok
}

func (x *Incoming) mayAsk(c *failover.Conn) bool {
	return wire.OnRequest(x.Keys) && c.Direct != nil && !c.Lossless
}

// tooScattered reports whether its pieces are too short to ask for a key to each.
func (x *Incoming) tooScattered() bool {
	return wire.OnRequest(x.Keys) && x.memory.Size < minCopy*(len(x.memory.Pieces)-1)
}

func (p *puller) askForKey(c directCopy, offset int) {
	h := wire.Header{Kind: wire.Expose, Conn: c.conn.ID, A: c.transfer.Theirs, B: c.token}
	p.t.stream.Send(h, wire.Extent{Offset: offset, Length: c.length}.Append(p.t.host.Scratch()))
}

// OnExpose takes the peer's request for a key to part of a transfer.
func (t *Transfers) OnExpose(h *wire.Header, body []byte) error {
	r := wire.NewReader(body)
	part, x, c := r.Extent(), t.Find(h.A), t.paths.ByID(h.Conn)
	if !r.Done() || part.Length == 0 || x != nil && part.Offset > x.memory.Size-part.Length {
		return errs.Violation("it asked for a key to bytes that were not offered")
	}
	if x == nil || c == nil || c.Direct == nil || x.allowance < max(part.Length, minCopy) {
		t.refuseKey(h.B)
		return nil
	}
	x.allowance -= max(part.Length, minCopy)
	buf := x.memory.Pieces[0].Buf[part.Offset:][:part.Length]
	if readiness(c, buf) == provider.Ready {
		t.sendKey(x, c, buf, h.B)
	} else if job := c.Preparer.Prepare(buf); job != nil {
		e := t.shared.exposers.Get()
		*e = exposer{job, t, c, buf, x.id, h.B}
		t.task.Offload(schedule.Job{Work: e, Hold: t.hold(x)})
	} else {
		t.refuseKey(h.B)
	}
	return nil
}

func (t *Transfers) refuseKey(token uint64) {
	t.stream.Send(wire.Header{Kind: wire.Exposed, B: token}, nil)
}

func (t *Transfers) sendKey(x *Outgoing, c *failover.Conn, buf []byte, token uint64) {
	key, ok := x.expose(c, buf)
	if !ok {
		t.refuseKey(token)
		return
	}
	t.MovedAt = t.task.Now()
	t.stream.Send(wire.Header{Kind: wire.Exposed, B: token}, wire.AppendKey(t.host.Scratch(), key))
}

// An exposer is the job that registers one part, and then answers the peer.
type exposer struct {
	provider.Job
	t               *Transfers
	conn            *failover.Conn
	buf             []byte
	transfer, token uint64
}

func (e *exposer) Done() {
	t := e.t
	e.Job.Done()
	if x := t.Find(e.transfer); x != nil && !e.conn.Closed() {
		t.sendKey(x, e.conn, e.buf, e.token)
	} else {
		t.refuseKey(e.token)
	}
	e.conn.Preparer.Unprepare()
	*e = exposer{}
	t.shared.exposers.Put(e)
}

// OnExposed takes the answer to a request for a key, and starts the read.
func (t *Transfers) OnExposed(h *wire.Header, body []byte) error {
	c, ok := t.puller.copies.Get(h.B)
	if !ok {
		return nil // it was recalled
	}
	r := wire.NewReader(body)
	switch key := r.Key(); {
	case c.awaiting == nil || len(body) > 0 && !r.Done():
		return errs.Violation("it sent a key that was not asked for")
	case len(body) == 0 || c.conn.Closed():
		t.OnCopyDone(c.token, errNoKey)
	default:
		buf := c.awaiting
		c.awaiting = nil
		t.puller.copies.Set(c.token, c)
		c.conn.Direct.Read(buf, key, c.token)
	}
	return nil
}
