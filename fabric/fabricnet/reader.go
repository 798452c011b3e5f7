package fabricnet

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/memory"
)

// maxUnheard is far more messages than an honest writer can leave unreceived.
const maxUnheard = 64

// A reader is the receiving half of a stream. Read itself waits in the fabric,
// for this stream's messages alone. The session's sweeper takes in those that
// come while nobody is reading.
type reader struct {
	conn *Conn
	lane fabric.Match
	gate gate

	// turn is a lock that can be waited for under a context, which a Read needs
	// because the sweeper may be fetching from a peer that has stopped. It guards
	// the lane and all that follows.
	turn chan struct{}

	unread   buffer
	end      error // what follows the unread bytes, once that is known
	next     int   // the number of the message to come
	credit   int   // that the writer has, or will have
	owed     int   // credit that reading has freed; below zero while bulk is unread
	promised int   // room that the next message may take
	roomy    bool  // a Read since the last grant had minRoom
	unheard  []fabric.Request
	stopped  bool
}

func (r *reader) init(c *Conn) {
	r.conn, r.lane = c, lane(c.session.peer, c.id.tag(kindPiece, 0))
	r.turn, r.credit = make(chan struct{}, 1), firstCredit
	r.gate.init()
}

func (r *reader) tryLock() bool {
	select {
	case r.turn <- struct{}{}:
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
	case r.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (r *reader) unlock() { <-r.turn }

func (r *reader) read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		var ctx context.Context
		if ctx, err = r.gate.enter(); err != nil || len(p) == 0 {
			break
		}
		if !r.lock(ctx) {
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
		r.repay(n, len(p))
		if n == 0 && ctx.Err() != nil {
			r.handOver()
		} else {
			r.unlock()
		}
	}
	return n, err
}

// handOver is unlock for one who has timed out. A message that it gave up on goes to
// a goroutine, with the lock. The next Read would fetch that from the start, so
// a caller whose deadlines are all too short for it would never get a byte.
func (r *reader) handOver() {
	if status, waiting := r.conn.session.streams.Peek(r.lane); !waiting || status.Size == 0 || r.end != nil {
		r.unlock()
		return
	}
	go func() {
		defer r.unlock()
		r.receive(r.gate.life, nil)
	}()
}

// receive waits for one message. It returns how many of its bytes went to p, and
// keeps the rest.
func (r *reader) receive(ctx context.Context, p []byte) int {
	need := max(maxPiece, r.promised)
	if len(p) >= need && r.mayLandIn(p) {
		return r.receiveInto(ctx, p, len(p))
	}
	spare := pages.Get().(*page)
	landing := spare[:]
	if need > len(landing) {
		landing = make([]byte, need) // the Read that made the promise has timed out, or p is bad
	}
	data := landing[:r.receiveInto(ctx, landing, len(p))]
	n := min(len(p), len(data))
	copied := memory.Copy(p, data)
	if !copied {
		n = 0 // read finds the fault again, and reports it
	}
	r.unread.write(data[n:])
	pages.Put(spare)
	return n
}

// mayLandIn reports whether a message may go straight to p. A fault there would lose it, so
// memory that can fault is used only for a bulk, which repays checking it first.
func (r *reader) mayLandIn(p []byte) bool {
	return memory.Safe(p) || r.promised > 0 && memory.Writable(p[:max(maxPiece, r.promised)])
}

// receiveInto waits for one message and acts on it, for a Read with this much
// room. It returns how many bytes of the stream it has put in landing.
func (r *reader) receiveInto(ctx context.Context, landing []byte, room int) int {
	status, err := r.conn.session.streams.Recv(ctx, r.lane, landing)
	if err != nil && !errors.Is(err, fabric.ErrTruncated) {
		switch {
		case interrupted(ctx, err):
		case !errors.Is(err, fabric.ErrFault):
			r.end = err
		case !memory.Writable(landing): // if not, the fault failed the Write, which sent nothing
			r.conn.abort(err)
		}
		return 0
	}
	_, k, number := parseTag(status.Tag)
	if number == (r.next-1)&argumentMask {
		return 0 // see writer.send
	}
	if number != r.next&argumentMask {
		r.conn.abort(violation("skipped a message"))
		return 0
	}
	promised := r.promised
	r.next, r.promised = r.next+1, 0

	switch size := status.Size; {
	case k == kindPiece && size <= min(r.credit, maxPiece):
		r.credit -= size
		return size
	case k == kindBulk && size <= promised:
		r.owed -= size
		return size
	case k == kindOffer:
		if room >= minRoom {
			r.promised = min(room, maxBulk)
		}
		r.tell(kindRoom, r.promised)
	case k == kindEnd:
		r.end = io.EOF
	case k == kindReset:
		r.end = syscall.ECONNRESET
	default:
		r.conn.abort(violation("sent more than it may, or something unknown"))
	}
	return 0
}

// repay returns credit for n bytes, which a Read with this much room has taken.
func (r *reader) repay(n, room int) {
	r.owed, r.roomy = r.owed+n, r.roomy || room >= minRoom
	if r.owed < grantStep || r.end != nil {
		return
	}
	k := kindGrant
	if r.roomy {
		k = kindRoomyGrant
	}
	r.tell(k, r.owed)
	r.credit, r.owed, r.roomy = r.credit+r.owed, 0, false
}

// tell sends to the other end's writer, without waiting.
func (r *reader) tell(k kind, argument int) {
	request, pending := r.conn.post(k, argument, nil)
	if !pending {
		return
	}
	if r.unheard = append(slices.DeleteFunc(r.unheard, fabric.Request.Done), request); len(r.unheard) > maxUnheard {
		r.conn.abort(violation("does not receive what it asks for"))
	}
}

// sweep takes in one waiting message. It reports false if a Read is about to.
func (r *reader) sweep() bool {
	if !r.tryLock() {
		return false
	}
	streams := r.conn.session.streams
	if r.end != nil || r.gate.life.Err() != nil {
		takeWaiting(streams, r.lane)
	} else if _, waiting := streams.Peek(r.lane); waiting {
		patience, cancel := context.WithTimeout(r.gate.life, sweepPatience)
		defer cancel()
		if r.receive(patience, nil); patience.Err() != nil {
			r.handOver()
			return true
		}
	}
	r.unlock()
	return true
}

// close ends reading with cause, and stops the other end's writer.
func (r *reader) close(cause error) {
	r.gate.shut(cause)
	r.lock(context.Background())
	defer r.unlock()
	if !r.stopped && r.end == nil {
		r.conn.post(kindStop, 0, nil)
	}
	r.stopped, r.unread, r.unheard = true, buffer{}, nil
}
