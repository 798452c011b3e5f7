package fabrictest

import (
	"bytes"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A remoteConn is a Conn in the far process. It has the optional methods whether or
// not that Conn does, so ask featuresOf first.
type remoteConn struct{ handle[*servedConn] }

func (c remoteConn) Flush()                                 { connFlush(c) }
func (c remoteConn) Close()                                 { connClose(c) }
func (c remoteConn) Stuck() bool                            { return connStuck(c) }
func (c remoteConn) Reclaim(token uint64)                   { connReclaim(c, token) }
func (c remoteConn) Expose(buf []byte) (provider.Key, bool) { return connExpose(c, buf) }
func (c remoteConn) Release(key provider.Key)               { connRelease(c, key) }
func (c remoteConn) Revoke(key provider.Key)                { connRevoke(c, key) }
func (c remoteConn) Recall(token uint64)                    { connRecall(c, token) }

func (c remoteConn) Read(dst []byte, key provider.Key, token uint64) { connRead(c, dst, key, token) }

func (c remoteConn) Write(src []byte, key provider.Key, token uint64) { connWrite(c, src, key, token) }

func (c remoteConn) Send(head *provider.Head, body []byte) bool {
	return connSend(c, []frame{{Head: *head, Body: body}}) == 1
}

func (c remoteConn) Lend(head *provider.Head, body []byte, token uint64) bool {
	return connLend(c, head, body, token)
}

// A frame is the arguments of Send or Frame.
type frame struct {
	Sink uint64 // the id of its handle, for Frame
	Head provider.Head
	Body content
}

// features says which optional interfaces a Conn has.
type features struct{ Lender, Direct, Prober bool }

func featuresOf(conn provider.Conn) features {
	if c, ok := conn.(remoteConn); ok {
		return connFeatures(c)
	}
	return localFeatures(conn)
}

func localFeatures(conn provider.Conn) (f features) {
	_, f.Lender = conn.(provider.Lender)
	_, f.Direct = conn.(provider.Direct)
	_, f.Prober = conn.(provider.Prober)
	return f
}

// A servedConn is the Sink of a remoteConn, in the far process. It holds the buffers
// that the Conn sees, and scribbles on each as soon as the contract allows.
type servedConn struct {
	port *servedPort
	conn provider.Conn
	sink handle[*testConn]

	loans    loans
	exposed  map[provider.Key]exposedBuffer
	copies   map[uint64][]byte // of Read and Write, by token
	landings landings[provider.Head]
}

type exposedBuffer struct{ buf, original []byte }

func (p *servedPort) newConn() *servedConn {
	return &servedConn{
		port: p, loans: loans{}, exposed: map[provider.Key]exposedBuffer{},
		copies: map[uint64][]byte{}, landings: landings[provider.Head]{},
	}
}

func (c *servedConn) endExposure(key provider.Key) {
	scribble(c.exposed[key].buf)
	delete(c.exposed, key)
}

var (
	connFeatures = remote(func(c remoteConn) features { return localFeatures(c.local().conn) })
	connFlush    = remote(func(c remoteConn) { c.local().conn.Flush() })
	connStuck    = remote(func(c remoteConn) bool { return c.local().conn.(provider.Prober).Stuck() })
	connRecall   = remote(func(c remoteConn, token uint64) { c.local().conn.(provider.Direct).Recall(token) })

	// connSend sends frames until one is refused.
	connSend = remote(func(c remoteConn, frames []frame) (taken int) {
		for _, f := range frames {
			sent := c.local().conn.Send(&f.Head, f.Body)
			scribble(f.Head[:])
			scribble(f.Body)
			if !sent {
				break
			}
			taken++
		}
		return taken
	})
	connClose = remote(func(h remoteConn) {
		c := h.local()
		c.conn.Close()
		for token := range c.loans {
			c.loans.reuse(token)
		}
		for key := range c.exposed {
			c.endExposure(key)
		}
	})
	connLend = remote(func(c remoteConn, head *provider.Head, body []byte, token uint64) bool {
		return c.local().loans.lend(c.local().conn.(provider.Lender), head, body, token)
	})
	connReclaim = remote(func(c remoteConn, token uint64) {
		c.local().conn.(provider.Lender).Reclaim(token)
		c.local().loans.reuse(token)
	})
	connExpose = remote(func(c remoteConn, buf []byte) (provider.Key, bool) {
		key, ok := c.local().conn.(provider.Direct).Expose(buf)
		if ok {
			c.local().exposed[key] = exposedBuffer{buf, bytes.Clone(buf)}
		}
		return key, ok
	})
	connRelease = remote(func(h remoteConn, key provider.Key) {
		c := h.local()
		c.conn.(provider.Direct).Release(key)
		h.t.require(bytes.Equal(c.exposed[key].buf, c.exposed[key].original), "the exposed buffer has changed")
		c.endExposure(key)
	})
	connRevoke = remote(func(c remoteConn, key provider.Key) {
		c.local().conn.(provider.Direct).Revoke(key)
		c.local().endExposure(key)
	})
	connRead = remote(func(c remoteConn, dst []byte, key provider.Key, token uint64) {
		c.local().copies[token] = dst
		c.local().conn.(provider.Direct).Read(dst, key, token)
	})
	connWrite = remote(func(c remoteConn, src []byte, key provider.Key, token uint64) {
		c.local().copies[token] = src
		c.local().conn.(provider.DirectWriter).Write(src, key, token)
	})
)

// callback starts each call from the Conn, and returns the Sink to forward it to.
func (c *servedConn) callback() handle[*testConn] {
	c.port.callback()
	return c.sink
}

func (c *servedConn) Up()            { sinkUp(c.callback()) }
func (c *servedConn) Writable()      { sinkWritable(c.callback()) }
func (c *servedConn) Down(err error) { sinkDown(c.callback(), err) }

func (c *servedConn) Frame(head *provider.Head, body []byte) {
	p, before := c.port, frame{c.sink.id, *head, bytes.Clone(body)}
	p.expireLanding()
	p.batch = append(p.batch, before)
	if !p.batching {
		p.callback()
	}
	if *head != before.Head || !bytes.Equal(body, before.Body) {
		c.port.host.t.flagf("a frame changed while Frame was running")
	}
}

func (c *servedConn) Landing(head *provider.Head, size, offset int) []byte {
	wanted := sinkLanding(c.callback(), head, size, offset)
	if !wanted {
		return nil
	}
	return c.port.land(c.landings.of(*head, size), offset)
}

func (c *servedConn) Landed(head *provider.Head, size int) {
	sinkLanded(c.callback(), head, size, c.landings.take(*head))
}

func (c *servedConn) CopyDone(token uint64, err error) {
	buf := c.copies[token]
	delete(c.copies, token)
	sinkCopyDone(c.callback(), token, err, buf)
}

var (
	sinkUp       = remote(func(s handle[*testConn]) { s.local().Up() })
	sinkWritable = remote(func(s handle[*testConn]) { s.local().Writable() })
	sinkDown     = remote(func(s handle[*testConn], err error) { s.local().Down(err) })
	sinkFrames   = remote(func(host handle[*testPort], frames []frame) {
		for _, f := range frames {
			handle[*testConn]{host.process, f.Sink}.local().Frame(&f.Head, f.Body)
		}
	})
	sinkLanding = remote(func(s handle[*testConn], head *provider.Head, size, offset int) bool {
		return s.local().Landing(head, size, offset) != nil
	})
	sinkLanded = remote(func(s handle[*testConn], head *provider.Head, size int, body []byte) {
		if len(body) > 0 { // or it was discarded
			copy(s.local().Landing(head, size, 0), body)
		}
		s.local().Landed(head, size)
	})
	sinkCopyDone = remote(func(s handle[*testConn], token uint64, err error, buf released) {
		if op := s.local().reads[token]; op != nil {
			copy(op.dst, buf)
		}
		s.local().CopyDone(token, err)
	})
)
