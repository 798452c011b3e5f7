//go:build plugins

package backend

import (
	"slices"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// maxInjected bounds the copies that wait for a peer.
const maxInjected = 4096

// transmit starts anything but a receive.
func (e *endpoint) transmit(t *transfer) errno {
	to := e.peer(t.addr)
	if to == nil {
		return eInvalid
	}
	e.pacer.sendingTo(to)
	if t.flags&fiTagged != 0 && len(t.buffers) == 1 && (t.flags&fiInject == 0 || len(t.buffers[0]) <= injectSize) &&
		e.trySend(to, &queued{t.addr, t.tag, t.data, t.flags, t.context}, t.buffers[0]) {
		return 0
	}
	if t.flags&fiInject != 0 && e.full() {
		e.progress()
		return eAgain
	}
	o := e.newOp(t.flags, t.context)
	if status := e.copyIn(o, t); status != 0 {
		e.free(o)
		return status
	}
	if t.flags&fiSend != 0 {
		e.send(o, to, t.tag, t.data, t.buffers)
	} else {
		e.access(o, to, t)
	}
	return 0
}

func envelopeOf(f flags, tag, data uint64) fabric.Envelope {
	if f&fiRemoteData == 0 {
		return fabric.Envelope{Tag: fabric.Tag(tag)}
	}
	return fabric.Envelope{Tag: fabric.Tag(tag), Data: hasData | uint64(uint32(data))}
}

func (e *endpoint) send(o *op, to *fabric.Peer, tag, data uint64, buffers [][]byte) {
	space := e.tagged
	if o.flags&fiTagged == 0 {
		space = e.untagged.space
	}
	if envelope := envelopeOf(o.flags, tag, data); o.flags&fiMatchComplete != 0 {
		o.flushing = true // there is no more to wait for
		e.transmitted(o, space.PostSendvSync(to, envelope, buffers...))
	} else {
		e.transmitted(o, space.PostSendv(to, envelope, buffers...))
	}
}

func (e *endpoint) transmitted(o *op, request fabric.Request) {
	if o.flags&fiInject != 0 {
		e.countInjected(1)
	}
	e.start(o, request)
}

func (e *endpoint) full() bool { return e.injected >= maxInjected }

func (e *endpoint) countInjected(change int) {
	wasFull := e.full()
	e.injected += change
	if wasFull != e.full() {
		e.posts.throttle(slices.ContainsFunc(e.endpoints, (*endpoint).full))
	}
}

// trySend completes a tagged send at once, or else reports false.
func (e *endpoint) trySend(to *fabric.Peer, q *queued, body []byte) bool {
	data := envelopeOf(q.flags, q.tag, q.ignoreOrData).Data
	sent := q.flags&(fiAwaitsDelivery|fiMatchComplete) == 0 && (*engine.Peer)(to).TrySend(0, q.tag, data, body)
	if sent {
		e.sends.report(transmitEntry(q.flags, q.context), q.flags&fiCompletion != 0, 0, nil)
	}
	return sent
}

// sendQueued sends bytes that are C's again once it returns.
func (e *endpoint) sendQueued(q *queued, bytes []byte) {
	to := e.peer(q.addr)
	if to == nil {
		e.sends.report(transmitEntry(q.flags, q.context), true, 0, errNoPeer)
		return
	}
	e.pacer.sendingTo(to)
	if !e.trySend(to, q, append(e.small[:0], bytes...)) {
		o := e.newOp(q.flags|fiInject, q.context)
		e.lists[0][0] = append(o.small[:0], bytes...)
		e.send(o, to, q.tag, q.ignoreOrData, e.lists[0][:1])
	}
}

func lengthOf(buffers [][]byte) (n int) {
	for _, buf := range buffers {
		n += len(buf)
	}
	return n
}

// copyIn gives an inject a copy in place of its buffers. An atomic has one too, of its operands and
// then its expected values, with room for the results.
func (e *endpoint) copyIn(o *op, t *transfer) errno {
	if t.flags&fiAtomic == 0 && (t.flags&fiInject == 0 || t.flags&fiRead != 0) {
		return 0
	}
	size := lengthOf(t.buffers)
	if size > injectSize {
		return eTooLong
	}
	whole := size + lengthOf(t.expected) + lengthOf(t.results)
	o.copied = e.copies.Get(max(whole, 1))[:whole]
	if !memory.Gather(o.copied, t.buffers) || !memory.Gather(o.copied[size:], t.expected) {
		return eFault
	}
	t.buffers = append(t.buffers[:0], o.copied[:size])
	return 0
}

func transmitEntry(f flags, context uintptr) entry {
	return entry{context: context, flags: f & (fiSend | fiRead | fiWrite | fiMsg | fiTagged | fiRMA | fiAtomic)}
}

// sent reports anything but a receive. A send waits until its peer holds it, if that was asked for.
func (e *endpoint) sent(o *op, c *fabric.Completion) {
	err := c.Err
	if err == nil && o.flags&fiSend != 0 && o.flags&fiAwaitsDelivery != 0 && !o.flushing {
		o.flushing = true
		e.start(o, c.Status.From.PostFlush())
		return
	}
	if err == nil && !memory.Scatter(o.results, o.copied[len(o.copied)-lengthOf(o.results):]) {
		err = errs.ErrLocalFault
	}
	if o.flags&fiInject != 0 {
		e.countInjected(-1)
	}
	e.outlet(o.flags).report(transmitEntry(o.flags, o.context), o.flags&fiCompletion != 0, 0, err)
	e.free(o)
}
