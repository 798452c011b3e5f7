package fabrictest

import "github.com/weft-fabric/weft/fabric/provider"

// withOptional gives c the optional interfaces of the Conn that it wraps.
func (c *faultyConn) withOptional() provider.Conn {
	lends := c.port.Traits().MaxLent > 0
	_, reads := c.inner.(provider.Direct)
	switch {
	case lends && reads:
		return struct {
			*faultyConn
			faultyLender
			faultyDirect
		}{c, faultyLender{c}, faultyDirect{c}}
	case lends:
		return struct {
			*faultyConn
			faultyLender
		}{c, faultyLender{c}}
	case reads:
		return struct {
			*faultyConn
			faultyDirect
		}{c, faultyDirect{c}}
	}
	return c
}

type faultyLender struct{ conn *faultyConn }

func (l faultyLender) Lend(head *provider.Head, body []byte, token uint64) bool {
	return l.conn.take(&heldFrame{head: *head, body: body, lent: true, token: token})
}

// Reclaim need not look at held frames, which are copies.
func (l faultyLender) Reclaim(token uint64) {
	if lender, ok := l.conn.inner.(provider.Lender); ok {
		lender.Reclaim(token)
	}
}

// faultyDirect passes each call on, unless a fault has closed the wrapped Conn. It
// is always a DirectWriter, which declines if the wrapped Conn is not.
type faultyDirect struct{ conn *faultyConn }

func (d faultyDirect) Expose(buf []byte) (provider.Key, bool) {
	if direct, ok := d.conn.inner.(provider.Direct); ok {
		return direct.Expose(buf)
	}
	return provider.Key{}, false
}

func (d faultyDirect) Release(key provider.Key) {
	if direct, ok := d.conn.inner.(provider.Direct); ok {
		direct.Release(key)
	}
}

func (d faultyDirect) Revoke(key provider.Key) {
	if direct, ok := d.conn.inner.(provider.Direct); ok {
		direct.Revoke(key)
	}
}

func (d faultyDirect) Read(dst []byte, key provider.Key, token uint64) {
	if direct, ok := d.conn.inner.(provider.Direct); ok {
		direct.Read(dst, key, token)
		return
	}
	d.fail(token)
}

func (d faultyDirect) ExposeWritable(buf []byte) (provider.Key, bool) {
	if writer, ok := d.conn.inner.(provider.DirectWriter); ok {
		return writer.ExposeWritable(buf)
	}
	return provider.Key{}, false
}

func (d faultyDirect) Write(src []byte, key provider.Key, token uint64) {
	if writer, ok := d.conn.inner.(provider.DirectWriter); ok {
		writer.Write(src, key, token)
		return
	}
	d.fail(token)
}

func (d faultyDirect) fail(token uint64) {
	d.conn.failedReads = append(d.conn.failedReads, token)
	d.conn.port.signal()
}

func (d faultyDirect) Recall(token uint64) {
	if direct, ok := d.conn.inner.(provider.Direct); ok {
		direct.Recall(token)
	}
}
