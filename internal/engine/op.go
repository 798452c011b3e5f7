package engine

import (
	"cmp"
	"context"

	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/match"
)

// An opKind names an operation in errors and dumps. What an op does depends on its owner.
type opKind uint8

const (
	sendOp opKind = iota
	readOp
	writeOp
	atomicOp
	recvOp
	claimOp
	flushOp
	connectOp
	acceptOp
	queueOp
	closeOp
	discardOp
	drainOp
)

var opNames = [...]string{"send", "read", "write", "atomic", "receive", "claim", "flush", "connect", "accept", "wait", "close", "discard", "drain"}

// A sendMode says when a send's bytes go.
type sendMode uint8

const (
	sendPlain   sendMode = iota // small ones at once, and large ones when they are asked for
	sendSync                    // only when they are asked for
	sendUnasked                 // at once
	sendCopy                    // at once, from the op's block; nobody waits for it
)

// Status describes a message that was sent or received.
type Status struct {
	From      *Peer
	Tag       uint64
	Len, Size int
	Data      uint64
}

// An owner is the part that is working on an op, and knows when its buffer is safe.
type owner interface {
	// cancel ends the op now, or as soon as that is so.
	cancel(o *op, cause error)
}

// An op is anything that a caller can wait for.
type op struct {
	// A small message touches only the fields up to entry's first link.
	e          *Endpoint
	nextFree   *op
	generation uint64 // rises when the op is freed, which makes its Requests stale
	batch      uint64 // the endpoint's, when it was posted

	kind    opKind
	role    Role
	pending bool
	awaited bool // its outcome is spoken for, by Wait or Notify
	asleep  bool
	queued  bool // its outcome goes to queue

	// unusual keeps the short cuts off it, and them off the later fields' cache lines. It is
	// set for an error, several buffers, a claim, a caller who has slept, or a buffer that could fault.
	unusual bool

	status Status
	peer   *Peer // nil for a receive from anyone
	buf    []byte
	entry  match.Entry[*op] // a send uses only its space and tag

	parts   parts  // in place of buf
	owner   owner  // nil while it only waits, for a message or an event
	claim   *Claim // that it fills in, in place of receiving
	mode    sendMode
	corked  bool         // a send that more may be appended to
	whole   bool         // a receive that may take its message in a block
	block   *block.Block // a send's own copy, or such a receive's result
	counted bool         // its failure would add to the peer's loss
	value   uint64       // the frames that a flush waits for

	err     error
	receipt receipt
	queue   *Queue
	queueID uint64
	wake    chan struct{}
	sleeper sleeper
}

func (e *Endpoint) newOp(kind opKind, peer *Peer, buf []byte) *op {
	if e.freeOps == nil {
		o := &op{e: e}
		o.entry.Value = o
		o.recycle()
	}
	o := e.reuseOp()
	o.kind, o.role, o.pending, o.peer, o.buf, o.status = kind, Foreground, true, peer, buf, Status{}
	return o
}

// reuseOp takes an op from the free list, which must not be empty. Its kind, peer
// and status are those of its last use.
func (e *Endpoint) reuseOp() *op {
	o := e.freeOps
	e.freeOps = o.nextFree
	e.freeCount--
	return o
}

func (o *op) request() Request { return Request{o, o.generation} }

// finish ends the operation, whose buffer nothing may be using any more.
func (o *op) finish(cause error) {
	o.pending, o.buf, o.owner, o.claim = false, nil, nil, nil
	if o.parts.size > 0 {
		o.parts.reset()
	}
	if cause != nil {
		p := cmp.Or(o.peer, o.status.From)
		unclaimed := o.receipt.unclaimed
		o.unusual, o.err, o.receipt = true, opError(opNames[o.kind], p, cause), receiptFor(p, o.role, cause)
		o.receipt.unclaimed = unclaimed
		if o.countsAsFailure(cause) {
			o.e.countFailure(p, cause)
		}
	}
	switch {
	case o.mode == sendCopy:
		o.block.Free()
		o.block, o.mode, o.corked = nil, sendPlain, false
		o.free()
	case o.queued:
		o.queue.push(o)
	case o.asleep:
		o.e.removeSleeper(o)
		o.e.waking++
		o.wake <- struct{}{}
	case o == o.e.sparse.sleeper:
		o.e.sparse.waiter.Wake()
	}
}

// outcome hands over the result of an operation that has ended, and frees it.
func (o *op) outcome() (Status, error) {
	status, err := o.status, o.err
	if err != nil {
		o.receipt.handOver()
	}
	o.free()
	return status, err
}

func (o *op) completion() completion { return completion{o.status, o.err, o.receipt} }

func (o *op) free() {
	o.awaited, o.unusual, o.queued, o.err, o.receipt, o.queue = false, false, false, nil, receipt{}, nil
	o.recycle()
}

// recycle is free for an op that nobody has had to wait for, and that succeeded.
func (o *op) recycle() {
	o.generation++
	if e := o.e; e.freeCount < freelist.Max {
		o.nextFree, e.freeOps = e.freeOps, o
		e.freeCount++
	}
}

// dropFreeLists forgets the records kept for reuse, which may point to a peer that has
// ended, or have grown for it. It unlinks the ops, or one stale Request would keep them all.
func (e *Endpoint) dropFreeLists() {
	e.announcements, e.matcher.freeFetches = freelist.List[announcement]{}, freelist.List[fetch]{}
	e.domain.DropFreeLists()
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
	case o.owner != nil:
		o.owner.cancel(o, cause)
	case o.entry.Queued():
		e.matcher.fail(&o.entry, cause)
	default:
		o.finish(cause)
	}
	e.flush()
}
