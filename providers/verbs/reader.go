package verbs

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
)

const (
	readDepth = 16

	// Up to this size, copying through the pool costs less than registering.
	maxBounced = 4 * maxBody

	// maxPiece keeps short what a recall must wait for.
	maxPiece = 1 << 20
)

var errRecalled = errors.New("the read was recalled")

// A reader reads a peer's memory, over a queue pair that it dials on first use.
//
// The one for frames would not do. A read with a revoked key fails the whole queue
// pair, and a read behind a send to a stopped peer could never be recalled.
type reader struct {
	session *session
	device  *device
	sink    provider.Sink
	id      uint64 // in the device's users, once ready
	err     error

	queued  fifo.Queue[*read] // not wholly posted
	posted  fifo.Queue[piece]
	held    int // buffers
	waiting bool
	spare   []*read
}

type read struct {
	dst    []byte
	key    provider.Key
	token  uint64
	region rdma.Region // nil if it goes through the pool
	next   int         // the offset of the first byte not posted
	pieces int         // in flight
	err    error
}

// A piece is the part of a read that one request fetches.
type piece struct {
	read   *read
	dst    []byte
	bounce buffer
}

func newReader(c *conn) *reader {
	parent := c.session
	s := parent.exchange.newSession(parent.ctx, parent.here, newSessionID(), parent.remote)
	r := &reader{session: s, device: c.device, sink: c.sink}
	s.user, s.parent = r, parent.id.other()
	s.start(s.dial)
	return r
}

func (r *reader) ready() {
	r.id = r.device.users.Add(r)
	r.post()
}

func (r *reader) add(dst []byte, key provider.Key, token uint64) {
	var rd *read
	if last := len(r.spare) - 1; last >= 0 {
		rd, r.spare = r.spare[last], r.spare[:last]
	} else {
		rd = new(read)
	}
	*rd = read{dst: dst, key: key, token: token}
	r.queued.Push(rd)
	if r.posted.Len() == 0 || len(dst) > maxBounced {
		r.post()
	} else {
		r.await() // so that a run of small reads is posted together
	}
}

func (r *reader) await() {
	if !r.waiting {
		r.waiting = true
		r.device.await(r)
	}
}

func (r *reader) resume() {
	r.waiting = false
	r.post()
}

func (r *reader) post() {
	if r.id == 0 || r.err != nil {
		return
	}
	d := r.device
	d.batch = d.batch[:0]
	for r.queued.Len() > 0 && r.posted.Len() < readDepth && d.inFlight < maxWork {
		rd := *r.queued.At(0)
		if rd.next == 0 && rd.region == nil && len(rd.dst) > maxBounced {
			r.register(rd)
		}
		if rd.region == nil && !d.hasBuffer(r.held) {
			break
		}
		d.batch = append(d.batch, r.cutPiece(rd))
		if rd.next == len(rd.dst) {
			r.queued.Pop()
		}
	}
	if len(d.batch) > 0 {
		if err := r.session.qp.Post(d.batch); err != nil {
			r.session.end(err)
		}
	}
	if r.queued.Len() > 0 {
		r.await()
	}
}

// register leaves the read to go through the pool if it fails.
func (r *reader) register(rd *read) {
	var err error
	if rd.region, err = r.device.hw.Register(rd.dst, rdma.LocalWrite); err != nil {
		r.device.port.warnOfLocking(err, len(rd.dst))
	}
}

// cutPiece counts the next piece of a read as posted, and returns its request.
func (r *reader) cutPiece(rd *read) (work rdma.Work) {
	d := r.device
	size := min(len(rd.dst)-rd.next, maxPiece, int(r.session.here.port.MaxMessage))
	bounce := noBuffer
	if rd.region != nil {
		work = rdma.Work{ID: r.id, Addr: rd.region.Addr() + uint64(rd.next), Len: uint32(size), LocalKey: rd.region.LocalKey()}
	} else {
		size, bounce = min(size, maxBody), d.take()
		work = d.pool.work(r.id, bounce, size)
		r.held++
	}
	work.Op, work.RemoteAddr, work.RemoteKey = rdma.Read, rd.key.Addr+uint64(rd.next), uint32(rd.key.ID)
	r.posted.Push(piece{rd, rd.dst[rd.next:][:size], bounce})
	rd.next += size
	rd.pieces++
	d.inFlight++
	return work
}

func (r *reader) completed(err error) {
	if err != nil {
		r.failed(err)
	}
	if r.posted.Len() == 0 {
		return
	}
	d, p := r.device, r.posted.Pop()
	rd := p.read
	d.inFlight--
	if rd.err == nil {
		rd.err = r.err
	}
	if p.bounce != noBuffer {
		if rd.err == nil {
			copy(p.dst, d.pool.bytes(p.bounce))
		}
		d.give(p.bounce)
		r.held--
	}
	if rd.pieces--; rd.pieces == 0 && rd.next == len(rd.dst) {
		r.finish(rd)
	}
}

func (r *reader) finish(rd *read) {
	rd.deregister()
	token, err := rd.token, rd.err
	*rd = read{}
	if len(r.spare) < maxWork {
		r.spare = append(r.spare, rd)
	}
	r.sink.ReadDone(token, err)
}

// abandon posts no more of a read that has left the queue. It ends with its last
// piece, or else at the next Poll.
func (r *reader) abandon(rd *read, err error) {
	rd.next, rd.err = len(rd.dst), err
	if rd.pieces == 0 {
		rd.deregister()
		r.device.port.mail.post(func() { r.finish(rd) })
	}
}

// recall leaves posted pieces to finish, which needs the peer's device but not its process.
func (r *reader) recall(token uint64) {
	for range r.queued.Len() {
		if rd := r.queued.Pop(); rd.token == token {
			r.abandon(rd, errRecalled)
		} else {
			r.queued.Push(rd)
		}
	}
}

func (r *reader) failed(err error) {
	if r.err != nil {
		return
	}
	r.err = err
	r.session.end(err)
	for r.queued.Len() > 0 {
		r.abandon(r.queued.Pop(), err)
	}
}

func (r *reader) released() {
	r.device.users.Remove(r.id)
	for r.posted.Len() > 0 {
		r.completed(r.err)
	}
}

// deregister is for a port that closes with reads unfinished.
func (r *reader) deregister() {
	for i := range r.posted.Len() {
		r.posted.At(i).read.deregister()
	}
	for i := range r.queued.Len() {
		(*r.queued.At(i)).deregister()
	}
}

func (rd *read) deregister() {
	if rd.region != nil {
		_ = rd.region.Close() // access ends either way
		rd.region = nil
	}
}
