package engine

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A message may be gathered from several buffers, and scattered to several. An op with
// one has it in buf, where the short cuts find it, and any other has them in parts.

// maxKeptParts bounds what an op that is kept for reuse holds on to.
const maxKeptParts = 16

// parts are buffers that are seen as one run of bytes.
type parts struct {
	list [][]byte
	size int
}

// PostSendv starts a send of one message from several buffers.
func (p *Peer) PostSendv(role Role, space, tag, data uint64, bufs [][]byte) Request {
	return p.postSendv(role, sendPlain, space, tag, data, bufs)
}

// PostSendvSync is to PostSendv as PostSendSync is to PostSend.
func (p *Peer) PostSendvSync(role Role, space, tag, data uint64, bufs [][]byte) Request {
	return p.postSendv(role, sendSync, space, tag, data, bufs)
}

func (p *Peer) postSendv(role Role, mode sendMode, space, tag, data uint64, bufs [][]byte) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	o, refusal := p.out.newSend(role, space, tag, nil)
	if refusal == nil {
		refusal = o.setBuffers(bufs)
	}
	o.mode, o.status.Data, o.status.Len, o.status.Size = mode, data, o.length(), o.length()
	return p.posted(p.out.submit(o, refusal), first)
}

// PostRecvv starts a receive into several buffers.
func (e *Endpoint) PostRecvv(role Role, s Selector, bufs [][]byte) Request {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, nil)
	refusal := o.setBuffers(bufs)
	return e.postRecv(o, role, s, refusal)
}

func (o *op) setBuffers(bufs [][]byte) error {
	if len(bufs) > rma.MaxSegments {
		return fmt.Errorf("%w: the message has %d buffers and the limit is %d: join some", errs.ErrLimit, len(bufs), rma.MaxSegments)
	}
	for _, buf := range bufs {
		if len(buf) > 0 {
			o.parts.list, o.parts.size = append(o.parts.list, buf), o.parts.size+len(buf)
		}
	}
	if len(o.parts.list) == 1 {
		o.buf = o.parts.list[0]
		o.parts.reset()
	}
	o.unusual = o.unusual || o.parts.size > 0
	return nil
}

func (p *parts) reset() {
	clear(p.list)
	p.list, p.size = p.list[:0], 0
	if cap(p.list) > maxKeptParts {
		p.list = nil
	}
}

// length is that of the op's buffers together.
func (o *op) length() int { return len(o.buf) + o.parts.size }

// buffers visits them in order.
func (o *op) buffers(yield func([]byte) bool) {
	if o.parts.size == 0 {
		yield(o.buf)
		return
	}
	for _, buf := range o.parts.list {
		if !yield(buf) {
			return
		}
	}
}

// gather fills dst from the start of the op's buffers, and reports false if one faults.
func (o *op) gather(dst []byte) bool {
	if o.parts.size == 0 {
		return memory.Copy(dst, o.buf)
	}
	return memory.Gather(dst, o.parts.list)
}

// scatter copies as much of src as fits, and reports false if a buffer faults.
func (o *op) scatter(src []byte) bool {
	if o.parts.size == 0 {
		return memory.Copy(o.buf, src)
	}
	return memory.Scatter(o.parts.list, src)
}

// layOut makes the op's bytes from one position up to another the memory of a transfer.
func (o *op) layOut(l *bulk.Layout, from, to int) {
	position := 0
	for buf := range o.buffers {
		if first, end := max(from-position, 0), min(to-position, len(buf)); first < end {
			l.Add(buf[first:end], l.Size)
		}
		position += len(buf)
	}
}
