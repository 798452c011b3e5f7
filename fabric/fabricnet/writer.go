package fabricnet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A writer is the sending half of a stream. It receives the other end's control messages
// when it has to wait for them. Otherwise the session's drain goroutine does.
type writer struct {
	conn     *Conn
	match    fabric.Match
	deadline ioDeadline

	mu         sync.Mutex // held for a whole Write; guards the next four
	next       int        // the number of the message to send
	afterOffer int        // the number of the only message that may use the offer's answer
	dataSize   int
	ended      bool

	// controlMu guards receiving with match, and the fields below. It is free during a send,
	// which may be waiting for the drain goroutines to make room.
	controlMu   sync.Mutex
	credit      int
	shouldOffer bool // an offer is likely to find room
	offering    bool // and one is unanswered
	bulkRoom    int
}

func (w *writer) init(c *Conn) {
	w.conn, w.match = c, match(c.session.peer, c.id.tag(kindGrant, 0))
	w.credit, w.shouldOffer = firstCredit, true
	w.dataSize = min(maxData, cmp.Or(c.session.peer.EagerLimit(), maxData)) // zero until a path is chosen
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
		k, n, err := w.reserve(ctx, len(p)-written)
		if n > 0 {
			err = w.send(ctx, k, p[written:written+n])
		}
		if err != nil && !interrupted(ctx, err) {
			return written, err
		}
		written += n
		if written == len(p) {
			return written, nil
		}
	}
}

// reserve waits until some of this many bytes may be sent, and says how.
func (w *writer) reserve(ctx context.Context, length int) (kind, int, error) {
	w.controlMu.Lock()
	defer w.controlMu.Unlock()
	for {
		bulkRoom := w.bulkRoom
		w.bulkRoom = 0
		switch {
		case bulkRoom > 0 && w.next == w.afterOffer:
			return kindBulk, min(length, bulkRoom), nil
		case length >= minBulk && w.offering: // wait for the answer
		case length >= minBulk && w.shouldOffer:
			w.post(kindOffer, nil)
			w.offering, w.afterOffer = true, w.next
		case w.credit > 0:
			n := min(length, w.credit, w.dataSize)
			w.credit -= n
			return kindData, n, nil
		}
		status, err := w.conn.session.streams.Recv(ctx, w.match, nil)
		if err != nil && !errors.Is(err, fabric.ErrTruncated) {
			return 0, 0, err
		}
		w.handleControl(status)
		if ctx.Err() != nil {
			return 0, 0, ctx.Err()
		}
	}
}

// send commits data to the stream, even if ctx ends. A cancelled send may or may
// not arrive, and Write must give a true count. So a copy follows it under the
// same number, which the reader drops if it has the original.
func (w *writer) send(ctx context.Context, k kind, data []byte) error {
	c := w.conn
	err := c.session.writes.Send(ctx, c.session.peer, c.id.otherEnd().tag(k, w.next), data)
	switch {
	case err == nil:
		w.next++
	case interrupted(ctx, err):
		clone := make([]byte, len(data))
		copied := memory.Copy(clone, data)
		if !copied { // so nothing can settle whether the original arrives
			c.abort(fabric.ErrFault)
			return fabric.ErrFault
		}
		w.post(k, clone)
	case errors.Is(err, fabric.ErrFault) && k == kindData:
		w.controlMu.Lock()
		w.credit += len(data)
		w.controlMu.Unlock()
	}
	return err
}

func (w *writer) post(k kind, data []byte) {
	w.conn.post(k, w.next, data)
	w.next++
}

// handleControl acts on a message from the other end's reader.
func (w *writer) handleControl(status fabric.Status) {
	switch _, k, size := parseTag(status.Tag); {
	case status.Size > 0:
		w.conn.abort(protocolError("sent bytes against the flow"))
	case (k == kindGrant || k == kindLargeGrant) && w.credit+size <= firstCredit:
		w.credit, w.shouldOffer = w.credit+size, k == kindLargeGrant
	case k == kindRoom && w.offering && size <= maxBulk:
		w.offering, w.bulkRoom, w.shouldOffer = false, size, size > 0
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
	if status, ok := takeWaiting(w.conn.session.streams, w.match); ok {
		w.handleControl(status)
	}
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
