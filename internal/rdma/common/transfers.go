package common

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

const (
	// MinRegistered is the size from which registering a buffer for one transfer costs less than
	// copying it. It comes from UCX's model of registration, 16 µs and 0.06 ns a byte at each end.
	MinRegistered = 256 << 10

	// minKept is the least for which a read has the kept memory round its buffer registered.
	minKept = 16 << 10

	// maxPiece keeps short what a recall must wait for.
	maxPiece = 1 << 20

	maxSpare = 256
)

var errRecalled = errors.New("the transfer was recalled")

// Transfers cuts one connection's direct reads into pieces for its provider
// to post, and reports each once its pieces have completed, in any order.
type Transfers struct {
	registrar *Registrar
	share     Share
	calls     *CallQueue
	sink      provider.Sink
	waiter    Waiter
	maxPiece  int

	registering []*transfer
	queued      fifo.Queue[*transfer] // not wholly posted
	spare       []*transfer
}

type transfer struct {
	owner  *Transfers
	buf    []byte
	key    provider.Key
	token  uint64
	pin    *pin        // of the kept memory that buf lies in, or nil
	region rdma.Region // its own; with neither, it goes through the pool
	next   int         // the offset of the first byte not posted
	pieces int         // in flight
	err    error
}

// A Piece is the part of a transfer that one request moves.
type Piece struct {
	transfer *transfer
	buf      []byte
	bounce   Buffer
}

// NewTransfers is for a device that moves at most limit bytes at once. The waiter is resumed
// when a transfer that was being registered has pieces to cut.
func NewTransfers(registrar *Registrar, share Share, calls *CallQueue, sink provider.Sink, waiter Waiter, limit int) *Transfers {
	return &Transfers{registrar: registrar, share: share, calls: calls, sink: sink, waiter: waiter, maxPiece: min(limit, maxPiece)}
}

// Add queues a read.
func (t *Transfers) Add(buf []byte, key provider.Key, token uint64) {
	var x *transfer
	if last := len(t.spare) - 1; last >= 0 {
		x, t.spare = t.spare[last], t.spare[:last]
	} else {
		x = new(transfer)
	}
	*x = transfer{owner: t, buf: buf, key: key, token: token, pin: t.registrar.pinFor(buf, rdma.LocalWrite, len(buf) >= minKept)}
	slow := len(buf) >= MinRegistered
	if x.pin != nil {
		x.pin.users++
		slow = !x.pin.ready
	}
	if offloader, ok := t.sink.(provider.Offloader); ok && slow && offloader.Offload((*registration)(x)) {
		t.registering = append(t.registering, x)
		return
	}
	if slow {
		(*registration)(x).Run()
		x.settlePin()
	}
	t.queued.Push(x)
}

// registration is a transfer as the job that registers its buffer.
type registration transfer

func (r *registration) Run() {
	if kept := r.pin != nil && r.pin.register(); !kept && len(r.buf) >= MinRegistered {
		r.region = r.owner.registrar.register(r.buf, rdma.LocalWrite)
	}
}

// settlePin follows the registration, and lets go of a pin that cannot be used.
func (x *transfer) settlePin() {
	if x.pin != nil && !x.pin.settle() {
		x.pin.release()
		x.pin = nil
	}
}

func (r *registration) Done() {
	t, x := r.owner, (*transfer)(r)
	x.settlePin()
	t.registering = slices.DeleteFunc(t.registering, func(other *transfer) bool { return other == x })
	if x.err != nil {
		t.finish(x)
		return
	}
	t.queued.Push(x)
	t.waiter.Resume()
}

// Waiting reports whether any piece has yet to be cut.
func (t *Transfers) Waiting() bool { return t.queued.Len() > 0 }

// Cut counts the next piece as posted and returns its request, which lacks an id.
// It fails if there is none, or no buffer for it.
func (t *Transfers) Cut() (work rdma.Work, piece Piece, ok bool) {
	if !t.Waiting() {
		return work, piece, false
	}
	x := *t.queued.At(0)
	size, bounce := min(len(x.buf)-x.next, t.maxPiece), NoBuffer
	switch pool := t.share.pool; {
	case x.pin != nil:
		work = rdma.Work{Addr: x.pin.addrOf(x.buf[x.next:]), Len: uint32(size), LocalKey: x.pin.region.LocalKey()}
	case x.region != nil:
		work = rdma.Work{Addr: x.region.Addr() + uint64(x.next), Len: uint32(size), LocalKey: x.region.LocalKey()}
	case t.share.HasRoom():
		size, bounce = min(size, pool.size&^4095), t.share.Take()
		work = pool.Work(0, bounce, size)
	default:
		return work, piece, false
	}
	work.Op, work.RemoteAddr, work.RemoteKey = rdma.Read, x.key.Addr+uint64(x.next), uint32(x.key.ID)
	piece = Piece{x, x.buf[x.next:][:size], bounce}
	x.pieces++
	x.next += size
	if x.next == len(x.buf) {
		t.queued.Pop()
	}
	return work, piece, true
}

// Complete ends a piece that the device has finished with. It belongs in Poll.
func (t *Transfers) Complete(p Piece, err error) {
	x := p.transfer
	if x.err == nil {
		x.err = err
	}
	if p.bounce != NoBuffer && x.err == nil {
		if ok := memory.Copy(p.buf, t.share.pool.Bytes(p.bounce)); !ok {
			x.err = unix.EFAULT
		}
	}
	if x.err != nil && x.next < len(x.buf) {
		x.next = len(x.buf)
		t.queued.Pop() // only the first can be partly posted
	}
	t.share.Put(p.bounce)
	x.pieces--
	if x.pieces == 0 && x.next == len(x.buf) {
		t.finish(x)
	}
}

func (t *Transfers) finish(x *transfer) {
	x.deregister()
	token, err := x.token, x.err
	*x = transfer{}
	if len(t.spare) < maxSpare {
		t.spare = append(t.spare, x)
	}
	t.sink.CopyDone(token, err)
}

// abandon posts no more of a transfer that has left the queue. It ends with its last
// piece, or else at the next Poll.
func (t *Transfers) abandon(x *transfer, err error) {
	x.next, x.err = len(x.buf), err
	if x.pieces == 0 {
		x.deregister()
		t.calls.Post(func() { t.finish(x) })
	}
}

// Recall leaves posted pieces to finish, which needs the peer's device but not its process.
func (t *Transfers) Recall(token uint64) {
	for _, x := range t.registering {
		if x.token == token {
			x.err = errRecalled
		}
	}
	for range t.queued.Len() {
		if x := t.queued.Pop(); x.token == token {
			t.abandon(x, errRecalled)
		} else {
			t.queued.Push(x)
		}
	}
}

// Fail ends every transfer that is not wholly posted.
func (t *Transfers) Fail(err error) {
	for _, x := range t.registering {
		x.err = err
	}
	for t.Waiting() {
		t.abandon(t.queued.Pop(), err)
	}
}

// Drop is for a port that closes with the piece's transfer unfinished, after its queue
// pair has been destroyed.
func (p Piece) Drop() { p.transfer.deregister() }

func (x *transfer) deregister() {
	if x.pin != nil {
		x.pin.release()
		x.pin = nil
	}
	if x.region != nil {
		_ = x.region.Close() // access ends either way
		x.region = nil
	}
}
