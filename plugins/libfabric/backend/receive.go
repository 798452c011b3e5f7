//go:build plugins

package backend

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/memory"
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

// receiveQueued has a small message land in Go's heap, where the engine's short cuts apply.
func (e *endpoint) receiveQueued(q *queued, buf []byte) {
	o, m := e.newOp(q.flags, q.context), fabric.Match{Tag: fabric.Tag(q.tag), Ignore: fabric.Tag(q.ignoreOrData)}
	if e.caps&fiDirectedRecv != 0 && q.addr != anyAddr {
		if m.From = e.peer(q.addr); m.From == nil {
			e.received(o, &fabric.Status{}, errNoPeer)
			return
		}
	}
	if len(buf) <= len(o.small) {
		o.into, buf = buf, o.small[:len(buf)]
	}
	e.start(o, e.fabric.PostRecv(m, buf))
}

// completeSmall reports the first outcomes, for as long as they are of such receives and nothing is amiss. They
// share one guard against faults. It returns how many there were.
func (e *endpoint) completeSmall(done []fabric.Completion) (n int) {
	memory.Try(func() {
		for ; n < len(done); n++ {
			c := &done[n]
			o, _ := e.ops.Get(c.ID)
			if c.Err != nil || o.into == nil {
				return
			}
			if from := o.small[:c.Status.Len]; !cpu.CopyWords(o.into, from) {
				copy(o.into, from)
			}
			e.receives.report(entryFor(o.flags, o.context, &c.Status), o.flags&fiCompletion != 0, 0, nil)
			e.free(o)
		}
	})
	return n
}

// receiveByPeeking takes the messages for which no receive can be posted beforehand.
func (e *endpoint) receiveByPeeking() {
	if e.caps&fiRemoteWrite != 0 {
		e.takeNotices()
	}
	if len(e.untagged.waiting) > 0 && e.untagged.match(e) {
		e.complete(e.done[:e.queue.Poll(e.done[:])])
	}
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
	if o.into != nil && !memory.Copy(o.into, o.small[:status.Len]) {
		report.length, err = 0, errs.ErrLocalFault
	}
	if r := o.multi; r != nil {
		r.filling--
		if r.retired && r.filling == 0 && r.err == nil {
			report.flags, wanted = report.flags|fiMultiRecv, true
		}
	}
	e.receives.report(report, wanted, status.Size-status.Len, err)
	if o.multi != nil {
		o.multi.reportIfFailed(e)
	}
	e.free(o)
}
