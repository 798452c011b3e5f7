package fabricnet

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/memory"
)

// A writer is the sending half of a stream. It hears from the other end's reader
// when it has to wait for it, and otherwise through the session's sweeper.
type writer struct {
	conn *Conn
	lane fabric.Match
	gate gate

	mu         sync.Mutex // held for a whole Write; guards the next four
	next       int        // the number of the message to send
	afterOffer int        // the number of the only message that may use the offer's answer
	pieceSize  int
	ended      bool

	// hearing guards the lane and all that follows. It is free during a send,
	// which may be waiting for the sweepers to make room.
	hearing  sync.Mutex
	credit   int
	welcome  bool // an offer is likely to find room
	offering bool // and one is unanswered
	promised int
}

func (w *writer) init(c *Conn) {
	w.conn, w.lane = c, lane(c.session.peer, c.id.tag(kindGrant, 0))
	w.credit, w.welcome = firstCredit, true
	w.pieceSize = min(maxPiece, cmp.Or(c.session.peer.EagerLimit(), maxPiece)) // zero until a path is chosen
	w.gate.init()
}

func (w *writer) write(p []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		ctx, err := w.gate.enter()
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
		if written += n; written == len(p) {
			return written, nil
		}
	}
}

// reserve waits until some of this many bytes may be sent, and says how.
func (w *writer) reserve(ctx context.Context, length int) (kind, int, error) {
	w.hearing.Lock()
	defer w.hearing.Unlock()
	for {
		promised := w.promised
		w.promised = 0
		switch {
		case promised > 0 && w.next == w.afterOffer:
			return kindBulk, min(length, promised), nil
		case length >= minBulk && w.offering: // wait for the answer
		case length >= minBulk && w.welcome:
			w.post(kindOffer, nil)
			w.offering, w.afterOffer = true, w.next
		case w.credit > 0:
			n := min(length, w.credit, w.pieceSize)
			w.credit -= n
			return kindPiece, n, nil
		}
		status, err := w.conn.session.streams.Recv(ctx, w.lane, nil)
		if err != nil && !errors.Is(err, fabric.ErrTruncated) {
			return 0, 0, err
		}
		if w.hear(status); ctx.Err() != nil {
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
	case errors.Is(err, fabric.ErrFault) && k == kindPiece:
		w.hearing.Lock()
		w.credit += len(data)
		w.hearing.Unlock()
	}
	return err
}

func (w *writer) post(k kind, data []byte) {
	w.conn.post(k, w.next, data)
	w.next++
}

// hear acts on a message from the other end's reader.
func (w *writer) hear(status fabric.Status) {
	switch _, k, size := parseTag(status.Tag); {
	case status.Size > 0:
		w.conn.abort(violation("sent bytes against the flow"))
	case (k == kindGrant || k == kindRoomyGrant) && w.credit+size <= firstCredit:
		w.credit, w.welcome = w.credit+size, k == kindRoomyGrant
	case k == kindRoom && w.offering && size <= maxBulk:
		w.offering, w.promised, w.welcome = false, size, size > 0
	case k == kindStop:
		w.gate.shut(syscall.EPIPE)
	default:
		w.conn.abort(violation("granted what was not asked for"))
	}
}

// sweep takes in one waiting message. It reports false if a Write is about to.
func (w *writer) sweep() bool {
	if !w.hearing.TryLock() {
		return false
	}
	defer w.hearing.Unlock()
	if status, ok := takeWaiting(w.conn.session.streams, w.lane); ok {
		w.hear(status)
	}
	return true
}

// close ends writing with cause, and sends a last message of this kind.
func (w *writer) close(cause error, last kind) {
	w.gate.shut(cause)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = true
		w.post(last, nil)
	}
}
