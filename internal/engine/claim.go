package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/errs"
)

// A Claim is a message that has been set aside for one caller.
type Claim struct {
	e       *Endpoint
	role    Role
	message *message // nil once it is being received
}

// Claim waits for a message and sets it aside.
func (e *Endpoint) Claim(ctx context.Context, role Role, s Selector) (*Claim, Status, error) {
	e.lock()
	defer e.unlock()
	claim, o := &Claim{e: e, role: role}, e.newOp(claimOp, s.From, nil)
	o.claim, o.unusual = claim, true
	e.matcher.post(o, role, s, ctx.Err())
	status, err := e.run(ctx, o)
	return claim, status, err
}

// Recv receives the claimed message.
func (c *Claim) Recv(ctx context.Context, buf []byte) (Status, error) {
	c.e.lock()
	defer c.e.unlock()
	return c.e.run(ctx, c.start(c.e.newOp(recvOp, nil, buf), ctx.Err()))
}

// PostRecvv starts to receive it into several buffers.
func (c *Claim) PostRecvv(bufs [][]byte) Request {
	c.e.lock()
	defer c.e.unlock()
	o := c.e.newOp(recvOp, nil, nil)
	request := c.start(o, o.setBuffers(bufs)).request()
	c.e.flush()
	return request
}

// Discard drops the claimed message.
func (c *Claim) Discard() {
	c.e.lock()
	defer c.e.unlock()
	c.role = Expendable                              // so that it does not count as a truncated receive
	c.start(c.e.newOp(recvOp, nil, nil), nil).free() // with nothing to fetch, it has ended
	c.e.flush()
}

func (c *Claim) start(o *op, refusal error) *op {
	m := c.message
	o.role = c.role
	switch {
	case m == nil:
		o.finish(errs.ErrStale)
	case refusal != nil:
		o.finish(refusal)
	default:
		o.peer, c.message = m.from, nil
		m.deliver(o, c)
	}
	return o
}
