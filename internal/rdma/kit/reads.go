package kit

import (
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
)

const (
	// MaxBounced is the size up to which copying a read through the pool costs less
	// than registering its buffer.
	MaxBounced = 64 << 10

	// maxPiece keeps short what a recall must wait for.
	maxPiece = 1 << 20

	maxSpareReads = 256
)

var errRecalled = errors.New("the read was recalled")

// Reads cuts one connection's direct reads into pieces for its provider to post,
// and reports each read once its pieces have completed, in any order.
type Reads struct {
	registrar *Registrar
	share     Share
	mail      *Mailbox
	sink      provider.Sink
	maxPiece  int

	queued fifo.Queue[*read] // not wholly posted
	spare  []*read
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

// A Piece is the part of a read that one request fetches.
type Piece struct {
	read   *read
	dst    []byte
	bounce Buffer
}

// NewReads is for a device that reads at most limit bytes at once.
func NewReads(registrar *Registrar, pool *Pool, mail *Mailbox, sink provider.Sink, limit int) *Reads {
	return &Reads{registrar: registrar, share: pool.Share(), mail: mail, sink: sink, maxPiece: min(limit, maxPiece)}
}

// Add queues a [provider.Direct.Read].
func (r *Reads) Add(dst []byte, key provider.Key, token uint64) {
	var rd *read
	if last := len(r.spare) - 1; last >= 0 {
		rd, r.spare = r.spare[last], r.spare[:last]
	} else {
		rd = new(read)
	}
	*rd = read{dst: dst, key: key, token: token}
	r.queued.Push(rd)
}

// Waiting reports whether any piece has yet to be cut.
func (r *Reads) Waiting() bool { return r.queued.Len() > 0 }

// Cut counts the next piece as posted and returns its request, which lacks an id.
// It fails if there is none, or no buffer for it.
func (r *Reads) Cut() (work rdma.Work, piece Piece, ok bool) {
	if !r.Waiting() {
		return work, piece, false
	}
	rd := *r.queued.At(0)
	if rd.next == 0 && rd.region == nil && len(rd.dst) > MaxBounced {
		rd.region = r.registrar.register(rd.dst, rdma.LocalWrite)
	}
	size, bounce := min(len(rd.dst)-rd.next, r.maxPiece), NoBuffer
	switch pool := r.share.pool; {
	case rd.region != nil:
		work = rdma.Work{Addr: rd.region.Addr() + uint64(rd.next), Len: uint32(size), LocalKey: rd.region.LocalKey()}
	case r.share.HasRoom():
		size, bounce = min(size, pool.size&^4095), r.share.Take()
		work = pool.Work(0, bounce, size)
	default:
		return work, piece, false
	}
	work.Op, work.RemoteAddr, work.RemoteKey = rdma.Read, rd.key.Addr+uint64(rd.next), uint32(rd.key.ID)
	piece = Piece{rd, rd.dst[rd.next:][:size], bounce}
	rd.pieces++
	if rd.next += size; rd.next == len(rd.dst) {
		r.queued.Pop()
	}
	return work, piece, true
}

// Complete ends a piece that the device has finished with. It belongs in Poll.
func (r *Reads) Complete(p Piece, err error) {
	rd := p.read
	if rd.err == nil {
		rd.err = err
	}
	if rd.err != nil && rd.next < len(rd.dst) {
		rd.next = len(rd.dst)
		r.queued.Pop() // only the first can be partly posted
	}
	if p.bounce != NoBuffer && rd.err == nil {
		copy(p.dst, r.share.pool.Bytes(p.bounce))
	}
	r.share.Give(p.bounce)
	if rd.pieces--; rd.pieces == 0 && rd.next == len(rd.dst) {
		r.finish(rd)
	}
}

func (r *Reads) finish(rd *read) {
	rd.deregister()
	token, err := rd.token, rd.err
	*rd = read{}
	if len(r.spare) < maxSpareReads {
		r.spare = append(r.spare, rd)
	}
	r.sink.ReadDone(token, err)
}

// abandon posts no more of a read that has left the queue. It ends with its last
// piece, or else at the next Poll.
func (r *Reads) abandon(rd *read, err error) {
	rd.next, rd.err = len(rd.dst), err
	if rd.pieces == 0 {
		rd.deregister()
		r.mail.Post(func() { r.finish(rd) })
	}
}

// Recall leaves posted pieces to finish, which needs the peer's device but not its process.
func (r *Reads) Recall(token uint64) {
	for range r.queued.Len() {
		if rd := r.queued.Pop(); rd.token == token {
			r.abandon(rd, errRecalled)
		} else {
			r.queued.Push(rd)
		}
	}
}

// Fail ends every read that is not wholly posted.
func (r *Reads) Fail(err error) {
	for r.Waiting() {
		r.abandon(r.queued.Pop(), err)
	}
}

// Drop is for a port that closes with the piece's read unfinished, after its queue
// pair has been destroyed.
func (p Piece) Drop() { p.read.deregister() }

func (rd *read) deregister() {
	if rd.region != nil {
		_ = rd.region.Close() // access ends either way
		rd.region = nil
	}
}
