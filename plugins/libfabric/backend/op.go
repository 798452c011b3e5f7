//go:build plugins

package backend

import (
	"context"
	"errors"

	"github.com/weft-fabric/weft/fabric"
)

// A transfer is a send or a receive, as it was asked for.
type transfer struct {
	buffers                 [][]byte
	addr, tag, ignore, data uint64
	flags                   flags
	context                 uintptr
	minMultiRecv            int
}

// An op is a transfer that has yet to be reported.
type op struct {
	id      uint64
	request fabric.Request
	flags   flags
	context uintptr

	copied   []byte // an injected send's bytes
	flushing bool

	buf       uintptr
	multi     *waitingReceive // whose buffer it fills a part of
	abandoned bool            // its source has closed, so only cancelling ends it
	cancelled bool
}

// hasData marks an envelope's data as given, since zero is a value like any other.
const hasData = 1 << 32

func (e *endpoint) post(t *transfer) errno {
	if !e.enabled {
		return eBadState
	}
	if t.flags&fiSend != 0 {
		return e.send(t)
	}
	return e.receive(t)
}

func (e *endpoint) newOp(flags flags, context uintptr) *op {
	if len(e.spare) == 0 {
		e.spare = append(e.spare, new(op))
	}
	o := e.spare[len(e.spare)-1]
	e.spare = e.spare[:len(e.spare)-1]
	*o = op{id: e.ops.Add(o), flags: flags, context: context, copied: o.copied[:0]}
	return o
}

func (e *endpoint) start(o *op, request fabric.Request) {
	o.request = request
	request.Notify(&e.queue, o.id)
}

func (e *endpoint) free(o *op) {
	const maxSpare = 1024
	e.ops.Remove(o.id)
	if len(e.spare) < maxSpare {
		e.spare = append(e.spare, o)
	}
}

func (e *endpoint) complete(done []fabric.Completion) {
	for i := range done {
		c := &done[i]
		switch o, _ := e.ops.Get(c.ID); {
		case o.flags&fiSend != 0:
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
