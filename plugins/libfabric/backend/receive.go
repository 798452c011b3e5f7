//go:build plugins

package backend

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

func (e *endpoint) receive(t *transfer) errno {
	m := fabric.Match{Tag: fabric.Tag(t.tag), Ignore: fabric.Tag(t.ignore)}
	if e.caps&fiDirectedRecv != 0 && t.addr != anyAddr && t.flags&(fiPeek|fiClaim) != fiClaim {
		if m.From = e.peer(t.addr); m.From == nil {
			return eInvalid
		}
	}
	switch {
	case t.flags&fiPeek != 0:
		e.peek(t, m)
	case t.flags&fiClaim != 0:
		return e.receiveClaimed(t)
	case t.flags&fiDiscard != 0:
		return eBadFlag
	case t.flags&fiTagged != 0:
		e.start(e.newOp(t.flags, t.context), e.fabric.PostRecvv(m, t.buffers...))
	default:
		e.untagged.post(e, t, m)
	}
	return 0
}

func (e *endpoint) peek(t *transfer, m fabric.Match) {
	status, found := e.fabric.Peek(m)
	if found && t.flags&(fiClaim|fiDiscard) != 0 {
		// It is there, so this waits only if its sender has just withdrawn it.
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		message, err := e.fabric.Claim(ctx, m)
		if found = err == nil; found {
			status = message.Status
			e.claimed[t.context] = message
		}
		if found && t.flags&fiDiscard != 0 {
			delete(e.claimed, t.context)
			message.Discard()
		}
	}
	var err error
	if !found {
		err = errNoMessage
	}
	outlet{cq: e.receives.cq}.report(entryFor(t.flags, t.context, &status), true, 0, err)
}

func (e *endpoint) receiveClaimed(t *transfer) errno {
	message := e.claimed[t.context]
	if message == nil {
		return eNoEntry
	}
	delete(e.claimed, t.context)
	if o := e.newOp(t.flags, t.context); t.flags&fiDiscard != 0 {
		message.Discard()
		e.received(o, &message.Status, nil)
	} else {
		e.start(o, message.PostRecvv(t.buffers...))
	}
	return 0
}

func entryFor(asked flags, context uintptr, status *fabric.Status) entry {
	e := entry{context: context, flags: asked & (fiRecv | fiMsg | fiTagged), length: status.Len, tag: uint64(status.Tag), data: uint64(uint32(status.Data))}
	if status.Data != 0 {
		e.flags |= fiRemoteData
	}
	return e
}

func (e *endpoint) received(o *op, status *fabric.Status, err error) {
	report, wanted := entryFor(o.flags, o.context, status), o.flags&fiCompletion != 0
	report.buf = o.buf
	if r := o.multi; r != nil {
		r.filling--
		if r.retired && r.filling == 0 && r.err == nil {
			report.flags, wanted = report.flags|fiMultiRecv, true
		}
		defer r.reportIfFailed(e)
	}
	e.receives.report(report, wanted, status.Size-status.Len, err)
	e.free(o)
}
