package engine

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// A sender tracks the sends and accesses to one peer that have not completed.
type sender struct {
	p      *Peer
	err    error // why it takes no new ones
	credit credit.Sender
	queued opQueue // sends that wait for a connection, for room on it, or for credit

	corked opQueue // see StreamWriter.Append

	lastMessage failover.Seq // follows the last frame whose send has completed
	flushes     opQueue

	pending     int // sends and accesses
	expendable  int // of those
	completedAt time.Duration

	stalled bool // for want of credit, since the last grant
	stalls  uint64
}

// idle reports whether a new send may go at once, with nothing to overtake.
func (s *sender) idle() bool { return s.queued.line.Len() == 0 && s.err == nil }

// newOp starts to track a send or an access. It says why the op may not start, or nil.
func (s *sender) newOp(kind opKind, role Role, buf []byte) (*op, error) {
	o := s.p.e.newOp(kind, s.p, buf)
	o.role, o.counted = role, kind != readOp && role != Expendable && !s.p.closer.closing
	s.pending++
	if role == Expendable {
		s.expendable++
	}
	if s.pending > maxOutgoing {
		return o, errTooManyOutgoing
	}
	return o, s.err
}

// finish ends an op from newOp. Its result is filled in beforehand, so a failure takes that back.
func (s *sender) finish(o *op, cause error) { s.finishAfter(nil, o, cause) }

// finishAfter is finish, except that the op's caller waits for the end of any loan of its buffer.
func (s *sender) finishAfter(loan *bulk.Loan, o *op, cause error) {
	s.pending--
	if o.role == Expendable {
		s.expendable--
	}
	if cause != nil {
		o.status.Len, o.status.Data = 0, 0
		s.p.loss.add(o, cause)
	}
	if o.kind != readOp && !isContextError(cause) {
		s.completedAt = s.p.task.Now()
	}
	if loan == nil {
		o.finish(cause)
		return
	}
	o.owner, o.err = (*lentOp)(o), cause
	loan.Notify((*lentOp)(o))
}

// A lentOp has its outcome, and waits only for a job to let go of its buffer.
type lentOp op

func (*lentOp) cancel(*op, error) {}

func (o *lentOp) LoanEnded() { (*op)(o).finish(o.err) }

// post starts a send.
func (s *sender) post(role Role, space, tag uint64, data []byte, sync bool) *op {
	o, refusal := s.newSend(role, space, tag, data)
	if sync {
		o.mode = sendSync
	}
	return s.submit(o, refusal)
}

func (s *sender) newSend(role Role, space, tag uint64, data []byte) (*op, error) {
	o, refusal := s.newOp(sendOp, role, data)
	o.entry.Space, o.entry.Tag, o.mode = space, tag, sendPlain
	o.status = Status{From: s.p, Tag: tag, Len: len(data), Size: len(data)}
	return o, refusal
}

func (s *sender) submit(o *op, refusal error) *op {
	switch {
	case refusal != nil:
		s.finish(o, refusal)
	case s.idle() && s.start(o):
		s.p.task.MarkDirty()
	default:
		o.owner = s
		s.queued.push(o)
		s.p.start()
		s.p.task.FlushSoon()
	}
	return o
}

// cancel implements owner, for a send that is queued.
func (s *sender) cancel(o *op, cause error) {
	s.finish(o, cause)
	s.p.task.FlushSoon() // it may have held up others
}

// sendQueued starts as many of the waiting sends as it can, in order.
func (s *sender) sendQueued() {
	for o := s.queued.front(); o != nil && (s.bundleQueued(o) || s.start(o)); o = s.queued.front() {
		s.queued.pop()
	}
	s.p.e.bundle.seal()
}

// start sends or announces a message, and reports whether it could.
func (s *sender) start(o *op) bool {
	small := o.mode != sendSync && o.mode != sendCopy && o.dataSize()+o.length() <= s.p.paths.EagerLimit
	switch {
	case s.p.paths.Primary == nil:
	case small && s.credit.CanSend(credit.Cost(o.length())):
		return s.sendSmall(o)
	case small && !s.credit.Tight(), !s.credit.CanAnnounce(): // in the first case, a grant is on its way
		s.noteStall()
	default:
		return s.announce(o)
	}
	return false
}

// dataSize is what a send's data adds to its frame.
func (o *op) dataSize() int {
	if o.status.Data == 0 {
		return 0
	}
	return wire.DataSize
}

// sendSmall is sendEager for an op, whose buffers may be several, or fault. It reports whether the op has ended.
func (s *sender) sendSmall(o *op) bool {
	if !s.p.stream.Ready() {
		return false
	}
	h, body, size := wire.Header{Kind: wire.Message, A: o.entry.Space, B: o.entry.Tag}, o.buf, o.length()
	if extra := o.dataSize(); extra+o.parts.size > 0 || !memory.Safe(body) {
		pool := &s.p.e.host.Buffers
		body = pool.Get(extra + size)
		defer pool.Put(body)
		if extra > 0 {
			h.Flags, body = wire.HasData, wire.AppendUint64(body, o.status.Data)
		}
		body = body[:extra+size]
		if !o.gather(body[extra:]) {
			s.finish(o, errs.ErrLocalFault)
			return true
		}
	}
	sent := s.p.stream.TrySend(h, body, false)
	if sent {
		s.sentEager(o.role, credit.Cost(size))
		s.finish(o, nil)
	}
	return sent
}

// sendEager sends a message together with its bytes, if it can go now.
func (s *sender) sendEager(role Role, space, tag uint64, data []byte, flush bool) bool {
	p, cost := s.p, credit.Cost(len(data))
	if len(data) > p.paths.EagerLimit || !s.credit.CanSend(cost) ||
		!p.stream.TrySend(wire.Header{Kind: wire.Message, A: space, B: tag}, data, flush) {
		return false
	}
	s.sentEager(role, cost)
	return true
}

// sendCopied is sendEager for a message that has data, or a buffer that could fault.
func (s *sender) sendCopied(space, tag, data uint64, body []byte, flush bool) bool {
	p, cost := s.p, credit.Cost(len(body))
	if wire.DataSize+len(body) > p.paths.EagerLimit || !s.credit.CanSend(cost) {
		return false
	}
	h, whole := wire.Header{Kind: wire.Message, A: space, B: tag}, p.e.host.Buffers.Get(wire.DataSize+len(body))
	defer p.e.host.Buffers.Put(whole)
	if data != 0 {
		h.Flags, whole = wire.HasData, wire.AppendUint64(whole, data)
	}
	sent := memory.Copy(whole[len(whole):][:len(body)], body) && p.stream.TrySend(h, whole[:len(whole)+len(body)], flush)
	if sent {
		s.sentEager(Foreground, cost)
	}
	return sent
}

func (s *sender) sentEager(role Role, cost int) {
	s.credit.Spend(cost)
	s.p.paths.Primary.Counts.MessagesSent++
	if role != Expendable {
		s.lastMessage = s.p.stream.Next()
	}
}

func (s *sender) onCredit(h *wire.Header) {
	s.credit.Receive(credit.Grant{Payloads: int64(h.A), Announcements: int64(h.B), Tight: h.Flags&wire.Tight != 0})
	s.stalled = false
	s.p.task.FlushSoon()
}

// noteStall counts once for each grant that runs out.
func (s *sender) noteStall() {
	if !s.stalled {
		s.stalled = true
		s.stalls++
		s.p.e.totals.CreditStalls++
	}
}

// refuse fails new sends and accesses. Our own Close stays their cause, whatever follows it.
func (s *sender) refuse(cause error) {
	if s.p.closer.closing {
		cause = errs.ErrClosed
	}
	s.err = cause
	s.p.rma.Initiator.Refuse(cause)
}

// abandon fails every send and access that is pending.
func (s *sender) abandon(cause error) {
	s.p.rma.Initiator.Abandon(cause)
	for x := range s.p.transfers.Outgoing() {
		if a, ours := x.Source.(*announcement); ours {
			a.end(false, cause)
		}
	}
	for _, q := range []*opQueue{&s.queued, &s.corked} {
		for o := q.front(); o != nil; o = q.front() {
			s.finish(o, cause)
		}
	}
}

func (s *sender) startFlush() *op {
	p, c := s.p, &s.p.closer
	o := p.e.newOp(flushOp, p, nil)
	switch {
	case c.theyAreClosing && !c.closing && s.lastMessage <= c.theyTook && !errors.Is(p.err, errs.ErrPeerLost):
		o.finish(nil)
	case s.err != nil:
		o.finish(s.err)
	case s.lastMessage <= p.stream.Acked():
		o.finish(nil)
	default:
		o.value = uint64(s.lastMessage)
		s.flushes.push(o)
		p.stream.Send(wire.Header{Kind: wire.Sync}, nil)
	}
	return o
}

// finishFlushes ends the flushes that wait for no more than the first n frames.
func (s *sender) finishFlushes(n failover.Seq) {
	for o := s.flushes.front(); o != nil && failover.Seq(o.value) <= n; o = s.flushes.front() {
		o.finish(nil)
	}
}
