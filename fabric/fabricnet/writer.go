package fabricnet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

const (
	// A Write of minLent or more is sent from the caller's memory, and so waits for its bytes
	// to arrive. That costs less than a copy only while the round trip is short.
	minLent   = 256 << 10
	shortTrip = 250 * time.Microsecond

	// A writer that has sent minStriped more than has been granted back is ahead of its reader,
	// or of the path. Its Writes of minAppended or more then join into large messages.
	minStriped, minAppended = 2 * grantStep, 8 << 10

	// maxAppend bounds one copy, which holds the endpoint's lock.
	maxAppend = 64 << 10
)

// A writer is the sending half of a stream. It receives the other end's control messages
// when it has to wait for them. Otherwise the session's drain goroutine does.
type writer struct {
	conn     *Conn
	match    fabric.Match
	deadline ioDeadline

	mu       sync.Mutex // held for a whole Write; guards the next five
	out      engine.StreamWriter
	next     int // the number of the message to send
	dataSize int
	lossless bool
	ended    bool

	// controlMu guards receiving with match, and raising the fields below. It is free during a send,
	// which may be waiting for the drain goroutines to make room.
	controlMu sync.Mutex
	credit    atomic.Int64
	window    atomic.Int64 // the most credit that it has had
}

func (w *writer) init(c *Conn) {
	peer := c.session.inner()
	w.conn, w.match = c, match(c.session.peer, c.id.tag(kindGrant, 0))
	w.out = engine.StreamWriter{Peer: peer, Space: streamsSpace}
	w.credit.Store(firstCredit)
	w.window.Store(firstCredit)
	w.dataSize = min(maxData, cmp.Or(peer.EagerLimit(), maxData)) // zero until a path is chosen
	_, w.lossless = peer.RoundTrip()
	w.deadline.init()
}

func (w *writer) write(p []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		ctx, err := w.deadline.context()
		if err != nil || len(p) == 0 {
			return written, err
		}
		n, err := w.writeSome(ctx, p[written:], len(p))
		written += n
		switch {
		case err != nil && !interrupted(ctx, err):
			return written, err
		case written == len(p) && (err == nil || w.deadline.lifetime.Err() == nil):
			return written, nil
		}
	}
}

// writeSome sends the start of what is left of a Write of this length.
func (w *writer) writeSome(ctx context.Context, p []byte, length int) (n int, err error) {
	if w.credit.Load() < int64(len(p)) {
		if err := w.awaitCredit(ctx, len(p)); err != nil {
			return 0, err
		}
	}
	credit := w.credit.Load()
	n = min(len(p), int(credit), maxMessage)
	switch {
	case n >= minLent && w.onShortPath():
		err = w.send(ctx, p[:n])
	case !w.lossless && (length >= minLent || w.window.Load()-credit >= minStriped && length >= minAppended):
		n = min(n, maxAppend)
		memory.Await(p[:n], false)
		err = w.append(p[:n])
	default:
		n = min(n, w.dataSize)
		memory.Await(p[:n], false)
		err = w.send(ctx, p[:n])
	}
	if err != nil && !interrupted(ctx, err) {
		return 0, err
	}
	w.credit.Add(int64(-n))
	return n, err
}

func (w *writer) onShortPath() bool {
	if w.lossless {
		return true
	}
	rtt, _ := w.out.Peer.RoundTrip()
	return rtt < shortTrip
}

// awaitCredit takes the grants that have come, up to want, and waits until there is some credit.
func (w *writer) awaitCredit(ctx context.Context, want int) error {
	w.controlMu.Lock()
	defer w.controlMu.Unlock()
	for more := true; more && w.credit.Load() < int64(want); {
		more = w.takeControl()
	}
	for w.credit.Load() <= 0 {
		status, err := w.conn.session.streams.Recv(ctx, w.match, nil)
		if err != nil && !errors.Is(err, fabric.ErrTruncated) {
			return err
		}
		w.handleControl(status)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (w *writer) tag() uint64 { return uint64(w.conn.id.otherEnd().tag(kindData, w.next)) }

func (w *writer) append(data []byte) error {
	joined, err := w.out.Append(w.tag(), data)
	if err == nil && !joined {
		w.next++
	}
	return err
}

// send commits data to the stream, even if ctx ends. A cancelled send may or may
// not arrive, and Write must give a true count. So a copy follows it under the
// same number, which the reader drops if it has the original.
func (w *writer) send(ctx context.Context, data []byte) error {
	err := w.out.Send(ctx, w.tag(), data)
	switch {
	case err == nil:
		w.next++
	case interrupted(ctx, err):
		clone := make([]byte, len(data))
		memory.Await(data, false)
		copied := memory.Copy(clone, data)
		if !copied { // so nothing can settle whether the original arrives
			w.conn.abort(fabric.ErrFault)
			return fabric.ErrFault
		}
		w.post(kindData, clone)
	}
	return err
}

func (w *writer) post(k kind, data []byte) {
	w.out.Uncork()
	w.conn.post(k, w.next, data)
	w.next++
}

// takeControl acts on a waiting message from the other end's reader, and reports whether there was one.
func (w *writer) takeControl() bool {
	streams := w.conn.session.streams
	_, waiting := streams.Peek(w.match)
	if !waiting {
		return false
	}
	status, waiting := takeWaiting(streams, w.match)
	if waiting {
		w.handleControl(status)
	}
	return waiting
}

func (w *writer) handleControl(status fabric.Status) {
	switch _, k, size := parseTag(status.Tag); {
	case status.Size > 0:
		w.conn.abort(protocolError("sent bytes against the flow"))
	case k == kindGrant && int(w.credit.Load())+size <= maxCredit+maxMessage: // a send under way is not yet counted
		w.window.Store(max(w.window.Load(), w.credit.Add(int64(size))))
	case k == kindStop:
		w.deadline.close(syscall.EPIPE)
	default:
		w.conn.abort(protocolError("granted what was not asked for"))
	}
}

// drain receives one waiting message. It reports false if a Write is about to.
func (w *writer) drain() bool {
	if !w.controlMu.TryLock() {
		return false
	}
	defer w.controlMu.Unlock()
	w.takeControl()
	return true
}

// close ends writing with cause, and sends a last message of this kind.
func (w *writer) close(cause error, last kind) {
	w.deadline.close(cause)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = true
		w.post(last, nil)
	}
}
