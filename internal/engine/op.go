package engine

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/internal/match"
)

// maxFree bounds the operations and messages kept for reuse after a burst.
const maxFree = 16384

type opKind uint8

const (
	// These are outgoing.
	sendOp opKind = iota
	readOp
	writeOp
	atomicOp

	recvOp
	claimOp

	// These serve a peer's reads and writes, and no caller waits for them.
	servedReadOp
	servedWriteOp

	// These wait for an event and hold no buffer, so they can end at any time.
	flushOp
	connectOp
	acceptOp
	queueOp
	closeOp
)

var opNames = [...]string{"send", "read", "write", "atomic", "receive", "claim", "serve", "serve", "flush", "connect", "accept", "wait", "close"}

func (k opKind) outgoing() bool { return k <= atomicOp }

// Status describes a message that was sent or received.
type Status struct {
	From      *Peer
	Tag       uint64
	Len, Size int
}

// An op is anything that a caller can wait for.
type op struct {
	// A small message touches only the fields up to entry's first link.
	e          *Endpoint
	nextFree   *op
	generation uint64 // rises when the op is freed, which makes its Requests stale
	batch      uint64 // the endpoint's, when it was posted
	depth      int16  // in the free list

	kind    opKind
	pending bool
	failed  bool // err is set; these flags spare a small message the later fields' cache lines
	awaited bool // its outcome is spoken for, by Wait or Notify
	asleep  bool
	queues  bool // queue is set
	role    Role

	status Status
	peer   *Peer // nil for a receive from anyone
	buf    []byte
	entry  match.Entry[*op] // a send uses only its space and tag

	sync       bool // a send that must wait for its receive
	afterClose bool // it was posted to a peer that we had closed
	err        error
	receipt    receipt
	queue      *Queue
	queueID    uint64
	wake       chan struct{}
	slumber    slumber
	cancelled  error  // the cause, while the cancellation waits for the buffer to be safe
	claim      *Claim // that a claim fills in, or that a receive is for
	memory     layout
	transfer   transfer
	access     access
}

func (e *Endpoint) newOp(kind opKind, peer *Peer, buf []byte) *op {
	if e.freeOps == nil {
		o := &op{e: e}
		o.entry.Value = o
		o.recycle()
	}
	o := e.reuseOp()
	o.kind, o.pending, o.peer, o.buf, o.status = kind, true, peer, buf, Status{}
	o.role = Foreground
	if kind.outgoing() {
		peer.outgoing++
		o.afterClose = peer.closing
	}
	return o
}

// reuseOp takes an op from the free list, which must not be empty. Its kind, peer
// and status are those of its last use.
func (e *Endpoint) reuseOp() *op {
	o := e.freeOps
	e.freeOps = o.nextFree
	return o
}

func (o *op) request() Request { return Request{o, o.generation} }

// finish ends the operation, whose buffer nothing may be using any more.
func (o *op) finish(cause error) {
	o.pending, o.buf, o.sync, o.cancelled, o.claim = false, nil, false, nil, nil
	if o.kind.outgoing() {
		o.peer.outgoing--
		if o.role == Expendable {
			o.peer.expendable--
		}
	}
	if len(o.memory.pieces) > 0 {
		o.memory.reset()
	}
	if cause != nil {
		o.fail(cause)
	}
	if o.queue != nil {
		o.queue.push(o.completion(o.queueID))
		o.free()
	} else if o.asleep {
		o.e.removeSleeper(o)
		o.e.waking++
		o.wake <- struct{}{}
	}
}

// settle finishes a send or an access. Its result is filled in beforehand, so a
// failure takes that back.
func (o *op) settle(cause error) {
	if cause != nil {
		o.status.Len, o.access.old = 0, 0
	}
	o.finish(cause)
}

func (o *op) fail(cause error) {
	if o.kind == recvOp && !errors.Is(cause, ErrTruncated) {
		o.status = Status{} // PostRecv leaves that of the op's last use
	}
	p := o.peer
	if p == nil {
		p = o.status.From
	}
	o.failed, o.err, o.receipt = true, opError(opNames[o.kind], p, cause), p.receiptFor(o.role, cause)
	o.countFailure(cause)
}

// outcome hands over the result of an operation that has ended, and frees it.
func (o *op) outcome() (Status, error) {
	status, err := o.status, o.err
	if err != nil {
		o.receipt.sign()
	}
	o.free()
	return status, err
}

func (o *op) completion(id uint64) completion { return completion{id, o.status, o.err, o.receipt} }

func (o *op) free() {
	if o.failed {
		o.receipt = receipt{}
	}
	o.awaited, o.failed, o.queues, o.err, o.queue = false, false, false, nil, nil
	o.recycle()
}

// recycle is free for an op that nobody has had to wait for, and that succeeded.
func (o *op) recycle() {
	o.generation++
	next, depth := o.e.freeOps, int16(0)
	if next != nil {
		depth = next.depth + 1
	}
	if depth < maxFree {
		o.nextFree, o.depth, o.e.freeOps = next, depth, o
	}
}

// dropFreeOps forgets the ops kept for reuse, which may point to a peer that has ended.
// It unlinks them, or one stale Request would keep them all.
func (e *Endpoint) dropFreeOps() {
	for e.freeOps != nil {
		o := e.reuseOp()
		o.nextFree, o.peer, o.status, o.entry = nil, nil, Status{}, match.Entry[*op]{}
	}
}

// run waits for an operation that only its caller knows of.
func (e *Endpoint) run(ctx context.Context, o *op) (Status, error) {
	e.await(ctx, o)
	return o.outcome()
}

// cancel ends a pending operation now, or as soon as its buffer is safe.
func (e *Endpoint) cancel(o *op, cause error) {
	switch {
	case o.kind == sendOp:
		o.peer.cancelSend(o, cause)
	case o.kind.outgoing():
		o.peer.cancelAccess(o, cause)
	case o.transfer.insisting || o.transfer.aborted: // it is too late
	case o.transfer.message != nil:
		o.cancelled = cause
		o.transfer.message.from.interrupt(o)
	case o.entry.Queued():
		e.receives.Remove(&o.entry)
		o.finish(cause)
	default:
		o.finish(cause)
	}
	e.flush()
}
