package verbs

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/fifo"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

const readDepth = 16

// A reader reads a peer's memory, over a queue pair that it dials on first use.
//
// The one for frames would not do. A read with a revoked key fails the whole queue
// pair, and a read behind a send to a stopped peer could never be recalled.
type reader struct {
	session *session
	device  *device
	id      uint64 // in the device's users, once ready
	err     error

	reads            *common.Transfers
	posted           fifo.Queue[common.Piece]
	common.WaitEntry // in the device's waiters
}

func newReader(c *conn) *reader {
	parent := c.session
	s := parent.manager.newSession(parent.ctx, parent.local, newSessionID(), parent.remote)
	d := c.device
	r := &reader{session: s, device: d}
	r.reads = common.NewTransfers(&d.registrar, d.pool.Share(), &d.port.calls, c.sink, r, int(s.local.port.MaxMessage))
	s.user, s.parent = r, parent.id.other()
	s.start(s.dial)
	return r
}

func (r *reader) ready() {
	r.id = r.device.users.Add(r)
	r.post()
}

func (r *reader) add(dst []byte, key provider.Key, token uint64) {
	r.reads.Add(dst, key, token)
	if r.posted.Len() == 0 || len(dst) > maxBody {
		r.post()
	} else {
		r.device.waiters.Add(r) // so that a run of small reads is posted together
	}
}

// Resume implements [common.Waiter].
func (r *reader) Resume() { r.post() }

func (r *reader) post() {
	if r.id == 0 || r.err != nil {
		return
	}
	d := r.device
	d.batch = d.batch[:0]
	for r.posted.Len() < readDepth && r.reads.Waiting() && d.hasRoomForWork() {
		work, piece, ok := r.reads.Cut()
		if !ok {
			break
		}
		work.ID = r.id
		d.batch = append(d.batch, work)
		d.inFlight++
		r.posted.Push(piece)
	}
	d.post(r.session)
	if r.reads.Waiting() {
		r.device.waiters.Add(r)
	}
}

func (r *reader) completed(err error) {
	if err != nil {
		r.failed(err)
	}
	if r.posted.Len() > 0 {
		r.device.inFlight--
		r.reads.Complete(r.posted.Pop(), r.err)
	}
}

func (r *reader) failed(err error) {
	if r.err == nil {
		r.err = err
		r.session.end(err)
		r.reads.Fail(err)
	}
}

func (r *reader) released() {
	r.device.users.Remove(r.id)
	for r.posted.Len() > 0 {
		r.completed(r.err)
	}
}

// drop is for a port that closes with reads unfinished.
func (r *reader) drop() {
	for i := range r.posted.Len() {
		r.posted.At(i).Drop()
	}
	r.reads.Fail(errClosed)
}
