//go:build plugins

package backend

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/fabric"
)

// A transfer is an operation, as it was asked for.
type transfer struct {
	buffers                 [][]byte
	addr, tag, ignore, data uint64
	flags                   flags
	context                 uintptr
	minMultiRecv            int

	offset, key       uint64
	expected, results [][]byte
	datatype, op      int
}

// An op is a transfer that has yet to be reported.
type op struct {
	id      uint64
	request fabric.Request
	flags   flags
	context uintptr

	flushing bool

	// Weft may work on a copy, whose results go to the program's buffers as the op ends.
	copied  []byte
	results [][]byte
	into    []byte // for a small receive, whose copy is in small

	buf       uintptr
	multi     *waitingReceive // whose buffer it fills a part of
	abandoned bool            // its source has closed, so only cancelling ends it
	cancelled bool

	small [queuedSize]byte
}

// hasData marks an envelope's data as given, since zero is a value like any other.
const hasData = 1 << 32

func (e *endpoint) post(t *transfer) errno {
	if !e.enabled {
		return eBadState
	}
	if t.flags&fiRecv != 0 {
		return e.receive(t)
	}
	status := e.transmit(t)
	e.pace()
	return status
}

func (e *endpoint) newOp(flags flags, context uintptr) *op {
	o := e.spare.Get()
	o.id, o.flags, o.context, o.buf = e.ops.Add(o), flags, context, 0
	o.flushing, o.abandoned, o.cancelled, o.into, o.multi = false, false, false, nil, nil
	return o
}

func (e *endpoint) start(o *op, request fabric.Request) {
	o.request = request
	request.Notify(&e.queue, o.id)
}

func (e *endpoint) free(o *op) {
	if o.copied != nil {
		e.copies.Put(o.copied)
		o.copied, o.results = nil, o.results[:0]
	}
	e.ops.Remove(o.id)
	e.spare.Put(o)
}

func (e *endpoint) complete(done []fabric.Completion) {
	for len(done) > 0 {
		done = done[e.completeSmall(done):]
		if len(done) == 0 {
			return
		}
		c := &done[0]
		done = done[1:]
		switch o, _ := e.ops.Get(c.ID); {
		case o.flags&(fiSend|fiRead|fiWrite) != 0:
			e.sent(o, c)
		case errors.Is(c.Err, fabric.ErrPeerClosed) && c.Status.Size == 0 && o.multi == nil && o.flags&fiClaim == 0 && !o.cancelled:
			o.abandoned = true // MPI lets a rank finalize while others still have receives posted for it
		default:
			e.received(o, &c.Status, c.Err)
		}
	}
}

// cancel ends one receive with that context, if it has not matched. That of a claimed message has:
// cancelling it would leave the message with nobody to receive it.
func (e *endpoint) cancel(id uintptr) {
	if e.untagged.cancel(e, id) {
		return
	}
	e.progress()
	for o := range e.ops.All() {
		if o.context != id || o.flags&fiRecv == 0 || o.flags&fiClaim != 0 || o.multi != nil || o.cancelled {
			continue
		}
		if o.abandoned {
			e.received(o, &fabric.Status{}, context.Canceled)
		} else {
			o.request.Cancel()
			o.cancelled = true
		}
		return
	}
}
