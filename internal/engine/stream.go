package engine

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// These calls serve byte streams, whose own flow control lets large messages go without
// waiting to be asked for, and whose readers do not know how long the next will be.

// MaxAppended is the longest message that Append makes.
const MaxAppended = 512 << 10

// A StreamWriter sends the large messages of one stream. It is for one goroutine at a time.
type StreamWriter struct {
	Peer  *Peer
	Space uint64

	last Request // the latest that Append started, until it is known not to be corked
}

// Send is Peer.Send, except that a large message follows its announcement at once.
func (w *StreamWriter) Send(ctx context.Context, tag uint64, data []byte) error {
	p := w.Peer
	if len(data) <= maxAlwaysEager && w.last.op == nil {
		return p.Send(ctx, w.Space, tag, data)
	}
	p.e.lock()
	defer p.e.unlock()
	if err := ctx.Err(); err != nil {
		return p.failSend(err)
	}
	w.uncork()
	o, refusal := p.out.newSend(Foreground, w.Space, tag, data)
	o.mode = sendUnasked
	p.out.submit(o, refusal)
	_, err := p.e.run(ctx, o)
	return err
}

// maxAlwaysEager may take Peer.Send's short cuts. Where it is too long to be one frame, it only
// waits to be asked for.
const maxAlwaysEager = 64 << 10

// Append copies data, and sends it in the background. While earlier bytes wait for a connection
// it is corked, and the next Append joins it instead of starting a message with its own tag.
func (w *StreamWriter) Append(tag uint64, data []byte) (joined bool, err error) {
	p, e := w.Peer, w.Peer.e
	e.lock()
	defer e.unlock()
	o := w.last.op
	joined = o != nil && w.last.pending() && o.corked && len(o.buf)+len(data) <= MaxAppended && p.out.err == nil
	if joined {
		if !o.extend(data) {
			return false, p.failSend(errs.ErrLocalFault)
		}
		return true, nil
	}
	o, refusal := p.out.newSend(Background, w.Space, tag, nil)
	if refusal == nil && !o.extend(data) {
		refusal = errs.ErrLocalFault
	}
	if refusal != nil {
		o.block.Free()
		o.block, o.role = nil, Foreground
		p.out.finish(o, refusal)
		_, err = o.outcome()
		return false, err
	}
	o.mode, o.corked, o.owner, w.last = sendCopy, true, &p.out, o.request()
	p.out.corked.push(o)
	if !p.transfers.UnaskedBacklog() {
		p.task.FlushSoon()
		e.flush()
		e.workers.dispatch()
	}
	return false, nil
}

// extend copies more bytes to the end of a send that has its own block.
func (o *op) extend(data []byte) bool {
	had := len(o.buf)
	if o.block == nil {
		o.block = block.Get(len(data))
	} else if had+len(data) > cap(o.block.Bytes) {
		larger := block.Get(min(4*(had+len(data)), MaxAppended))
		o.buf = larger.Bytes[:copy(larger.Bytes, o.buf)]
		o.block.Free()
		o.block = larger
	}
	buf := o.block.Bytes[:had+len(data)]
	if !memory.Copy(buf[had:], data) {
		return false
	}
	o.buf = buf
	return true
}

// Uncork must come between an Append and any message of the stream that is not sent through w.
func (w *StreamWriter) Uncork() {
	if w.last.op != nil {
		w.Peer.e.lock()
		defer w.Peer.e.unlock()
		w.uncork()
	}
}

func (w *StreamWriter) uncork() {
	if w.last.op != nil && w.last.pending() && w.last.op.corked {
		w.Peer.out.uncork()
		w.Peer.task.FlushSoon()
	}
	w.last = Request{}
}

// uncork lets every appended message go.
func (s *sender) uncork() {
	for o := s.corked.front(); o != nil; o = s.corked.front() {
		s.corked.pop()
		o.corked = false
		s.queued.push(o)
	}
	s.sendQueued()
}

// RecvWhole is RecvAs, except that a message of up to [block.MaxSize] may come in a block, which
// is then the caller's. It does if buf is too short.
func (p *Peer) RecvWhole(ctx context.Context, role Role, s Selector, buf []byte) (Status, *block.Block, error) {
	e := p.e
	e.lock()
	defer e.unlock()
	o := e.newOp(recvOp, p, buf)
	o.whole = true
	e.matcher.post(o, role, s, ctx.Err())
	e.await(ctx, o)
	data := o.block
	o.whole, o.block = false, nil
	status, err := o.outcome()
	return status, data, err
}

// needsBlock reports whether a receive takes a message of this size in a block.
func (o *op) needsBlock(size int) bool { return o.whole && size > len(o.buf) && size <= block.MaxSize }

// RoundTrip describes the path that small messages take.
func (p *Peer) RoundTrip() (rtt time.Duration, lossless bool) {
	p.e.lock()
	defer p.e.unlock()
	if c := p.paths.Primary; c != nil {
		return c.RTT(), c.Lossless
	}
	return 0, false
}

// PostHeld sends an empty message with the next frames, or within a millisecond.
func (p *Peer) PostHeld(role Role, space, tag uint64) Request {
	p.e.lock()
	defer p.e.unlock()
	return p.out.post(role, space, tag, nil, false).request()
}

// Release discards the outcome of a request if it has ended, and reports whether it has. Unlike
// Done, it sends nothing.
func (r Request) Release() bool {
	r.op.e.lock()
	defer r.op.e.unlock()
	if r.op.pending {
		return false
	}
	r.op.free()
	return true
}
