package engine

import (
	"context"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

// send is the general form of Send.
func (p *Peer) send(ctx context.Context, space, tag uint64, data []byte) error {
	e, out := p.e, &p.out
	e.lock()
	defer e.unlock()
	if err := ctx.Err(); err != nil {
		return p.failSend(err)
	}
	// On tcp, making an op first would add 4% to the latency.
	if out.idle() && memory.InHeap(data) && out.sendEager(Foreground, space, tag, data, !e.batching()) {
		if e.batching() {
			p.task.MarkDirty()
		}
		return nil
	}
	o := out.post(Foreground, space, tag, data, false)
	_, err := e.run(ctx, o)
	return err
}

// PostSendSync starts a send that completes only once it has been received.
func (p *Peer) PostSendSync(space, tag uint64, data []byte) Request {
	return p.PostSendAs(Foreground, space, tag, data, true)
}

// PostSendAs is the general form of PostSend and PostSendSync.
func (p *Peer) PostSendAs(role Role, space, tag uint64, data []byte, sync bool) Request {
	p.e.lock()
	defer p.e.unlock()
	first := !p.task.Dirty
	return p.posted(p.out.post(role, space, tag, data, sync), first)
}

// posted sends a first post at once, for latency. Those that follow it before the next
// pass go together, for rate.
func (p *Peer) posted(o *op, first bool) Request {
	o.batch = p.e.batch
	if first {
		p.paths.Flush()
	}
	return o.request()
}

// Flush waits until the peer has acknowledged every completed send.
func (p *Peer) Flush(ctx context.Context) error {
	p.e.lock()
	defer p.e.unlock()
	_, err := p.e.run(ctx, p.out.startFlush())
	return err
}

// PostFlush starts a Flush.
func (p *Peer) PostFlush() Request {
	p.e.lock()
	defer p.e.unlock()
	request := p.out.startFlush().request()
	p.e.flush()
	return request
}
