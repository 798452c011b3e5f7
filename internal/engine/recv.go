package engine

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
)

// A Selector says which messages a receive takes.
type Selector struct {
	From               *Peer // nil: any
	Space, Tag, Ignore uint64
}

func (s Selector) pattern() match.Pattern {
	pattern := match.Pattern{Envelope: match.Envelope{Space: s.Space, Tag: s.Tag}, Ignore: s.Ignore}
	if s.From != nil {
		pattern.Source = s.From.session.Ours
	}
	return pattern
}

// RecvAs is the general form of Recv.
func (e *Endpoint) RecvAs(ctx context.Context, role Role, s Selector, buf []byte) (Status, error) {
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, s.From, buf)
	e.matcher.post(o, role, s, ctx.Err())
	return e.run(ctx, o)
}

// PostRecvAs is the general form of PostRecv.
func (e *Endpoint) PostRecvAs(role Role, s Selector, buf []byte) Request {
	e.lock()
	defer e.unlock()
	return e.postRecv(e.newOp(recvOp, s.From, buf), role, s, nil)
}

func (e *Endpoint) postRecv(o *op, role Role, s Selector, refusal error) Request {
	e.matcher.post(o, role, s, refusal)
	if o.owner != nil {
		e.flush() // so that a large message starts to move while the caller computes
	}
	return o.request()
}

// receive finishes a receive with a message that came with its bytes.
func (o *op) receive(status Status, body []byte) {
	if o.needsBlock(len(body)) {
		o.block = block.Get(len(body))
		o.buf = o.block.Bytes
	}
	if o.scatter(body) {
		o.received(status, min(o.length(), len(body)), nil)
	} else {
		o.received(status, 0, errs.ErrLocalFault)
	}
}

// received finishes a receive that has consumed a message, and has this many of its bytes.
func (o *op) received(status Status, length int, cause error) {
	o.status, o.status.Len = status, length
	if cause == nil && length < status.Size {
		cause = fmt.Errorf("%w: it has %d bytes and the buffer %d", errs.ErrTruncated, status.Size, length)
	}
	o.finish(cause)
}

// failReceive finishes a receive that has consumed nothing.
func (o *op) failReceive(cause error) {
	o.status = Status{} // PostRecv leaves that of the op's last use
	o.finish(cause)
}
