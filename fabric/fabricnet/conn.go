package fabricnet

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// A Conn is one end of a stream, and the type of every [net.Conn] that this
// package returns. Goroutines may share it. Its errors, other than [io.EOF], are
// of type [*net.OpError].
type Conn struct {
	session       *session
	id            streamID
	local, remote Addr

	reader reader
	writer writer

	closed  atomic.Bool
	aborted atomic.Bool
}

func newConn(s *session, id streamID, service string) *Conn {
	c := &Conn{session: s, id: id, local: Addr{s.mux.name, service}, remote: Addr{s.peer.String(), service}}
	c.reader.init(c)
	c.writer.init(c)
	return c
}

// Read waits for some bytes. It may use all of p as scratch space, but only
// until it returns.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.reader.read(p)
	if c.closed.Load() { // or it could return the peer's answer to the Close
		return 0, c.opError("read", net.ErrClosed)
	}
	if err == nil || err == io.EOF { //nolint:errorlint // a lost peer's cause may wrap it
		return n, err
	}
	return n, c.opError("read", err)
}

// Write returns once p is the caller's again, which may be before it arrives.
// Concurrent Writes do not interleave. After a timeout the count is exact, and
// the stream can go on from there. Once the other end is known to have stopped
// reading, Write fails with [syscall.EPIPE].
func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.writer.write(p)
	if err == nil {
		return n, nil
	}
	return n, c.opError("write", err)
}

// Close ends blocked and later calls with [net.ErrClosed] and drops what is
// unread. It does not wait for the other end, which still gets all that was
// written, and then [io.EOF].
func (c *Conn) Close() error {
	first := c.close()
	if !first {
		return c.opError("close", net.ErrClosed)
	}
	return nil
}

func (c *Conn) close() (first bool) {
	if c.closed.Swap(true) {
		return false
	}
	c.writer.close(net.ErrClosed, c.finalKind())
	c.reader.close(net.ErrClosed)
	c.session.forget(c)
	return true
}

// CloseWrite gives the other end [io.EOF] after what was written. Blocked and
// later Writes fail with [syscall.EPIPE].
func (c *Conn) CloseWrite() error {
	if c.closed.Load() {
		return c.opError("close", net.ErrClosed)
	}
	c.writer.close(syscall.EPIPE, c.finalKind())
	return nil
}

// CloseRead drops what is unread, and blocked and later Reads return [io.EOF].
// The other end's Writes soon fail with [syscall.EPIPE].
func (c *Conn) CloseRead() error {
	if c.closed.Load() {
		return c.opError("close", net.ErrClosed)
	}
	c.reader.close(io.EOF)
	return nil
}

// SetDeadline sets both deadlines, as [net.Conn] describes.
func (c *Conn) SetDeadline(t time.Time) error {
	c.reader.deadline.setDeadline(t)
	return c.SetWriteDeadline(t)
}

// SetReadDeadline sets the deadline of blocked and later Reads.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.reader.deadline, t) }

// SetWriteDeadline sets the deadline of blocked and later Writes.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writer.deadline, t) }

func (c *Conn) setDeadline(g *ioDeadline, t time.Time) error {
	if c.closed.Load() {
		return c.opError("set", net.ErrClosed)
	}
	g.setDeadline(t)
	return nil
}

// LocalAddr returns an [Addr].
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns an [Addr].
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Peer returns the peer that carries the stream, and any others between the same endpoints.
func (c *Conn) Peer() *fabric.Peer { return c.session.peer }

// post sends to the other end without waiting, and keeps body. It can fail only
// because the peer has ended, which Read, Write or closing the endpoint reports.
func (c *Conn) post(k kind, argument int, body []byte) (request fabric.Request, pending bool) {
	space := c.session.control
	if len(body) > 0 {
		space = c.session.streams
	}
	return post(space, c.session.peer, c.id.otherEnd().tag(k, argument), body)
}

func post(space fabric.Space, to *fabric.Peer, tag fabric.Tag, body []byte) (request fabric.Request, pending bool) {
	request = space.PostSend(to, tag, body)
	if !request.Done() {
		return request, true
	}
	_, _ = request.Wait(context.Background()) // so that the engine can reuse it
	return request, false
}

// abort fails both directions with cause. Closing will then reset the stream.
func (c *Conn) abort(cause error) {
	c.aborted.Store(true)
	c.reader.deadline.close(cause)
	c.writer.deadline.close(cause)
}

// reset closes a stream that no caller has, so that the other end gets an error.
func (c *Conn) reset() {
	c.abort(net.ErrClosed)
	c.close()
}

func (c *Conn) finalKind() kind {
	if c.aborted.Load() {
		return kindReset
	}
	return kindEnd
}

func (c *Conn) opError(op string, cause error) error {
	if c.closed.Load() && !isPeerEnd(cause) { // which a call met before Close, and must report
		cause = net.ErrClosed
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: c.session.report(cause)}
}
