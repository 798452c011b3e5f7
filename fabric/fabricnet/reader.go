package fabricnet

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// maxPendingControl is far more messages than a correct writer can leave unreceived.
const maxPendingControl = 64

// A reader is the receiving half of a stream. Read itself waits in the fabric, for this
// stream's messages alone. The session's drain goroutine receives those that come while
// nobody is reading.
type reader struct {
	conn     *Conn
	match    fabric.Match
	deadline ioDeadline

	// semaphore is a lock that can be waited for under a context. A Read needs that, since the
	// drain goroutine may hold it while it fetches from a stopped peer. It guards receiving
	// with match, and the fields below.
	semaphore chan struct{}

	unread         buffer
	end            error // what follows the unread bytes, once that is known
	next           int   // the number of the message to come
	credit         int   // that the writer has, or will have
	freed          int   // credit that reading has freed; below zero while bulk is unread
	bulkRoom       int   // room that the next message may take
	largeRead      bool  // a Read since the last grant had minRoom
	pendingControl []fabric.Request
	stopped        bool
}

func (r *reader) init(c *Conn) {
	r.conn, r.match = c, match(c.session.peer, c.id.tag(kindData, 0))
	r.semaphore, r.credit = make(chan struct{}, 1), firstCredit
	r.deadline.init()
}

func (r *reader) tryLock() bool {
	select {
	case r.semaphore <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r *reader) lock(ctx context.Context) bool {
	if r.tryLock() {
		return true
	}
	select {
	case r.semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *reader) unlock() { <-r.semaphore }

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
		default:
			n = r.receive(ctx, p)
		}
		r.returnCredit(n, len(p))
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

// receive waits for one message. It returns how many of its bytes went to p, and
// keeps the rest.
func (r *reader) receive(ctx context.Context, p []byte) int {
	need := max(maxData, r.bulkRoom)
	if len(p) >= need && r.canReceiveInto(p) {
		return r.receiveInto(ctx, p, len(p))
	}
	spare := pages.Get().(*page)
	buf := spare[:]
	if need > len(buf) {
		buf = make([]byte, need) // the Read that answered the offer has timed out, or p is bad
	}
	data := buf[:r.receiveInto(ctx, buf, len(p))]
	n := min(len(p), len(data))
	copied := memory.Copy(p, data)
	if !copied {
		n = 0 // read finds the fault again, and reports it
	}
	r.unread.write(data[n:])
	pages.Put(spare)
	return n
}

// canReceiveInto reports whether a message may go straight to p. A fault there would lose it, so
// memory that can fault is used only for a bulk, which repays checking it first.
func (r *reader) canReceiveInto(p []byte) bool {
	return memory.Safe(p) || r.bulkRoom > 0 && memory.Writable(p[:max(maxData, r.bulkRoom)])
}

// receiveInto waits for one message and acts on it, for a Read with this much
// room. It returns how many bytes of the stream it has put in landing.
func (r *reader) receiveInto(ctx context.Context, buf []byte, room int) int {
	status, err := r.conn.session.streams.Recv(ctx, r.match, buf)
	if err != nil && !errors.Is(err, fabric.ErrTruncated) {
		switch {
		case interrupted(ctx, err):
		case !errors.Is(err, fabric.ErrFault):
			r.end = err
		case !memory.Writable(buf): // if not, the fault failed the Write, which sent nothing
			r.conn.abort(err)
		}
		return 0
	}
	_, k, number := parseTag(status.Tag)
	if number == (r.next-1)&argumentMask {
		return 0 // see writer.send
	}
	if number != r.next&argumentMask {
		r.conn.abort(protocolError("skipped a message"))
		return 0
	}
	bulkRoom := r.bulkRoom
	r.next, r.bulkRoom = r.next+1, 0

	switch size := status.Size; {
	case k == kindData && size <= min(r.credit, maxData):
		r.credit -= size
		return size
	case k == kindBulk && size <= bulkRoom:
		r.freed -= size
		return size
	case k == kindOffer:
		if room >= minRoom {
			r.bulkRoom = min(room, maxBulk)
		}
		r.sendControl(kindRoom, r.bulkRoom)
	case k == kindEnd:
		r.end = io.EOF
	case k == kindReset:
		r.end = syscall.ECONNRESET
	default:
		r.conn.abort(protocolError("sent more than it may, or something unknown"))
	}
	return 0
}

// returnCredit frees credit for n bytes, which a Read with this much room has taken.
func (r *reader) returnCredit(n, room int) {
	r.freed, r.largeRead = r.freed+n, r.largeRead || room >= minRoom
	if r.freed < grantStep || r.end != nil {
		return
	}
	k := kindGrant
	if r.largeRead {
		k = kindLargeGrant
	}
	r.sendControl(k, r.freed)
	r.credit, r.freed, r.largeRead = r.credit+r.freed, 0, false
}

// sendControl sends to the other end's writer, without waiting.
func (r *reader) sendControl(k kind, argument int) {
	request, pending := r.conn.post(k, argument, nil)
	if !pending {
		return
	}
	r.pendingControl = append(slices.DeleteFunc(r.pendingControl, fabric.Request.Done), request)
	if len(r.pendingControl) > maxPendingControl {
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
	r.stopped, r.unread, r.pendingControl = true, buffer{}, nil
}
