//go:build plugins

package backend

import (
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// maxInjected bounds the copies that wait for a peer.
const maxInjected = 4096

func (e *endpoint) send(t *transfer) errno {
	to := e.peer(t.addr)
	if to == nil {
		return eInvalid
	}
	o := e.newOp(t.flags, t.context)
	if t.flags&fiInject != 0 {
		if status := e.copyIn(o, t.buffers); status != 0 {
			e.free(o)
			return status
		}
		t.buffers = append(t.buffers[:0], o.copied)
	}
	envelope := fabric.Envelope{Tag: fabric.Tag(t.tag)}
	if t.flags&fiRemoteData != 0 {
		envelope.Data = hasData | uint64(uint32(t.data))
	}
	if t.flags&fiTagged != 0 {
		e.start(o, to.PostSendv(envelope, t.buffers...))
	} else {
		e.start(o, e.untagged.space.PostSendv(to, envelope, t.buffers...))
	}
	return 0
}

func (e *endpoint) copyIn(o *op, buffers [][]byte) errno {
	if e.injected >= maxInjected {
		e.progress()
	}
	if e.injected >= maxInjected {
		return eAgain
	}
	for _, buf := range buffers {
		at := len(o.copied)
		if len(buf) > injectSize-at {
			return eTooLong
		}
		o.copied = slices.Grow(o.copied, len(buf))[:at+len(buf)]
		if !memory.Copy(o.copied[at:], buf) {
			return eFault
		}
	}
	e.injected++
	return 0
}

// sent reports a send, once its peer holds it if that was asked for.
func (e *endpoint) sent(o *op, c *fabric.Completion) {
	if c.Err == nil && o.flags&fiAwaitsDelivery != 0 && !o.flushing {
		o.flushing = true
		e.start(o, c.Status.From.PostFlush())
		return
	}
	if o.flags&fiInject != 0 {
		e.injected--
	}
	e.sends.report(entry{context: o.context, flags: o.flags & (fiSend | fiMsg | fiTagged)}, o.flags&fiCompletion != 0, 0, c.Err)
	e.free(o)
}
