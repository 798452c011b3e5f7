package fabricnet

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// maxPendingGrants is more than a correct writer can leave unreceived.
const maxPendingGrants = maxCredit / grantStep

// A reader is the receiving half of a stream. Read itself waits in the fabric, for this
// stream's messages alone. The session's drain goroutine receives those that come while
// nobody is reading.
type reader struct {
	conn     *Conn
	match    fabric.Match
	deadline ioDeadline

	// The lock guards receiving with match, and the fields below. A Read waits for it under its
	// deadline, since the drain goroutine may hold it while it fetches from a stopped peer.
	contextMutex

	unread        buffer
	end           error // what follows the unread bytes, once that is known
	next          int   // the number of the message to come
	window        receiveWindow
	pendingGrants []engine.Request
	stopped       bool
}

func (r *reader) init(c *Conn) {
	r.conn, r.match = c, match(c.session.peer, c.id.tag(kindData, 0))
	r.contextMutex.init()
	r.window = receiveWindow{size: firstCredit, credit: firstCredit, growth: &c.session.mux.growth}
	r.deadline.init()
}

func (r *reader) read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		var ctx context.Context
		ctx, err = r.deadline.context()
		if err != nil || len(p) == 0 {
			break
		}
		locked := r.lock(ctx)
		if !locked {
			continue
		}
		switch {
		case r.unread.len > 0:
			n = r.unread.read(p)
			if n == 0 {
				err = fabric.ErrFault
			}
		case r.end != nil:
			err = r.end
		case !r.stopped:
			r.window.readerWaits()
			r.sendCredit()
			n = r.receive(ctx, p)
		}
		r.window.consume(n, r.conn.session)
		r.sendCredit()
		if n == 0 && ctx.Err() != nil {
			r.unlockAfterTimeout()
		} else {
			r.unlock()
		}
	}
	return n, err
}

// unlockAfterTimeout passes the lock to a goroutine that fetches the waiting message, if
// there is one. Otherwise the next Read would fetch that from the start, and a caller whose
// deadlines are all too short for it would never get a byte.
func (r *reader) unlockAfterTimeout() {
	if status, waiting := r.conn.session.streams.Peek(r.match); !waiting || status.Size == 0 || r.end != nil {
		r.unlock()
		return
	}
	go func() {
		defer r.unlock()
		r.receive(r.deadline.lifetime, nil)
	}()
}

// receive waits for one message and acts on it. It returns how many bytes of the stream went
// to p, and keeps any others.
func (r *reader) receive(ctx context.Context, p []byte) int {
	if !memory.Safe(p) {
		p = nil // since a fault there would lose the message
	}
	peer, next := r.conn.session.inner(), r.conn.id.tag(kindData, r.next)
	selector := engine.Selector{From: peer, Space: streamsSpace, Tag: uint64(next), Ignore: withinHalf}
	if len(p) > 0 {
		if n, ok := peer.Endpoint().TryRecv(ctx, selector, p); ok {
			if isData := r.onMessage(next, n); isData {
				return n
			}
			return 0
		}
	}
	status, data, err := peer.RecvWhole(ctx, engine.Background, selector, p)
	switch {
	case err == nil || errors.Is(err, fabric.ErrTruncated):
		if isData := r.onMessage(fabric.Tag(status.Tag), status.Size); !isData {
			data.Free()
		} else if data == nil {
			return status.Size
		} else {
			r.unread.add(data)
		}
	case !interrupted(ctx, err) && !errors.Is(err, fabric.ErrFault): // a fault failed the Write, which sent nothing
		r.end = err
	}
	return 0
}

// onMessage reports whether a message holds the stream's next bytes.
func (r *reader) onMessage(tag fabric.Tag, size int) bool {
	_, k, number := parseTag(tag)
	if number == (r.next-1)&argumentMask {
		return false // see writer.send
	}
	if number != r.next&argumentMask {
		r.conn.abort(protocolError("skipped a message"))
		return false
	}
	r.next++
	switch {
	case k == kindData && size <= min(r.window.credit, maxMessage):
		r.window.credit -= size
		return true
	case k == kindEnd:
		r.end = io.EOF
	case k == kindReset:
		r.end = syscall.ECONNRESET
	default:
		r.conn.abort(protocolError("sent more than it may, or something unknown"))
	}
	return false
}

// sendCredit does not wait. The grant travels with the next request, if one follows.
func (r *reader) sendCredit() {
	n := r.window.grant()
	if n == 0 || r.end != nil {
		return
	}
	request := r.conn.session.inner().PostHeld(engine.Expendable, streamsSpace, uint64(r.conn.id.otherEnd().tag(kindGrant, n)))
	r.pendingGrants = slices.DeleteFunc(append(r.pendingGrants, request), engine.Request.Release)
	if len(r.pendingGrants) > maxPendingGrants {
		r.conn.abort(protocolError("does not receive what it asks for"))
	}
}

// drain receives one waiting message. It reports false if a Read is about to.
func (r *reader) drain() bool {
	if !r.tryLock() {
		return false
	}
	streams := r.conn.session.streams
	if r.end != nil || r.deadline.lifetime.Err() != nil {
		takeWaiting(streams, r.match)
	} else if _, waiting := streams.Peek(r.match); waiting {
		limited, cancel := context.WithTimeout(r.deadline.lifetime, drainTimeout)
		defer cancel()
		r.receive(limited, nil)
		if limited.Err() != nil {
			r.unlockAfterTimeout()
			return true
		}
	}
	r.unlock()
	return true
}

// close ends reading with cause, and stops the other end's writer.
func (r *reader) close(cause error) {
	r.deadline.close(cause)
	r.lock(context.Background())
	defer r.unlock()
	if !r.stopped && r.end == nil {
		r.conn.post(kindStop, 0, nil)
	}
	r.window.close()
	r.stopped, r.unread, r.pendingGrants = true, buffer{}, nil
}
