package engine

import (
	"time"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bufpool"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// Acknowledgements ride on other frames. With none going back, one is sent
	// after this many frames, or else at the next tick.
	ackEvery = failover.Window / 8

	// An honest peer stays well inside these, because of credits and maxTransfers.
	maxEarlyBytes = 2 * credit.MaxWindow
	maxKeptFrames = 4 * maxTransfers
	maxKeptBytes  = 16 * credit.MaxWindow
)

// A frame is a header with a body of its own.
type frame struct {
	wire.Header
	body []byte
}

// A stream is the one ordered run of frames, each way, above all of a peer's paths.
type stream struct {
	outbox      failover.Outbox[frame]
	keptBytes   int
	lastMessage failover.Seq // follows the last frame whose send has completed
	flushes     opQueue

	inbox      failover.Inbox[frame]
	earlyBytes int
	ackSent    failover.Seq
	heardOn    *path // where acknowledgements are best sent

	// The stream lags if a frame sent by markedAt is still unacknowledged later.
	mark     failover.Seq
	markedAt time.Duration
}

// canTransmit reports whether a new sequenced frame would be next on a path with room.
func (p *Peer) canTransmit() bool {
	t := p.primary
	return t != nil && !t.blocked && (p.outbox.Len() == 0 || !t.lossless && p.outbox.Clear())
}

func (p *Peer) keep(h wire.Header, body []byte) {
	p.outbox.Add(frame{h, p.e.buffers.Clone(body)})
	p.keptBytes += len(body)
}

// control sends a new sequenced frame now or later.
func (p *Peer) control(h wire.Header, body []byte) {
	if p.err != nil {
		return
	}
	p.keep(h, body)
	p.resend()
	p.flushSoon()
	if p.outbox.Len() > maxKeptFrames {
		p.overdrawn = true // ending the peer here would surprise the caller
		p.tickSoon()
	}
}

// resend sends kept frames: those that had to wait, and those that a failed path may have lost.
func (p *Peer) resend() {
	t := p.primary
	for t != nil && p.outbox.Len() > 0 {
		f, seq := p.outbox.Peek()
		if f != nil {
			f.Seq = uint32(seq)
		}
		if f == nil || !t.send(&f.Header, f.body) {
			return
		}
		if seq < p.outbox.Sent() {
			t.link.Resends++
		}
		p.sentOn(t)
		if t.lossless {
			p.release(seq + 1)
		}
	}
}

func (p *Peer) sentOn(t *path) {
	p.outbox.Advance()
	t.carried = p.outbox.Next()
	p.tickSoon()
}

func (p *Peer) release(before failover.Seq) {
	for f, ok := p.outbox.Release(before); ok; f, ok = p.outbox.Release(before) {
		p.streamStall.Progress()
		p.keptBytes -= len(f.body)
		p.e.buffers.Put(f.body)
	}
}

// onAck takes in the acknowledgement that every frame carries.
func (p *Peer) onAck(low uint32) {
	n := p.outbox.Safe().Near(low)
	if !p.outbox.Ack(n) {
		p.expel("it acknowledged a frame that was never sent")
		return
	}
	if p.outbox.Len() > 0 {
		stalled := !p.outbox.Clear()
		if p.release(n); stalled {
			p.flushSoon()
		}
	}
	if p.closing {
		p.flushSoon()
	}
	if p.flushes.line.Len() > 0 && !p.theyAreClosing {
		p.finishFlushes(p.outbox.Acked())
	}
}

// onSequenced puts a frame in its place in the stream.
func (p *Peer) onSequenced(t *path, h *wire.Header, body []byte) {
	seq := p.inbox.Next().Near(h.Seq)
	p.heardOn = t
	verdict := p.inbox.Arrive(seq)
	if verdict != failover.Repeat && (h.Kind == wire.Message || h.Kind == wire.Announce) {
		t.link.MessagesReceived++
	}
	switch verdict {
	case failover.Deliver:
		p.dispatch(h, body)
		if p.earlyBytes > 0 {
			p.deliverEarly()
		}
	case failover.Hold:
		p.earlyBytes += 1 + len(body)
		if p.earlyBytes > maxEarlyBytes || len(body) > bufpool.MaxSize {
			p.expel("it sent too much out of order")
			return
		}
		p.inbox.Keep(seq, frame{*h, p.e.buffers.Clone(body)})
	case failover.Repeat:
	case failover.Impossible:
		p.expel("it sent a frame far out of sequence")
	}
	if p.err != nil {
		return
	}
	if p.inbox.Next()-p.ackSent >= ackEvery {
		p.acknowledge()
	}
	if seq < p.ackSent {
		p.ackSent = seq // it has not heard, so tell it again
	}
	p.tickSoon()
}

func (p *Peer) deliverEarly() {
	for p.err == nil {
		f, ok := p.inbox.Pop()
		if !ok {
			return
		}
		p.earlyBytes -= 1 + len(f.body)
		p.dispatch(&f.Header, f.body)
		p.e.buffers.Put(f.body)
	}
}

func (p *Peer) dispatch(h *wire.Header, body []byte) {
	switch h.Kind {
	case wire.Message:
		p.onMessage(h.A, h.B, body)
	case wire.Announce:
		p.onAnnounce(h, body)
	case wire.Want:
		p.onWant(h, body)
	case wire.Pause:
		p.onPause(h)
	case wire.Finished:
		p.onFinished(h)
	case wire.Withdraw:
		p.onWithdraw(h)
	case wire.Credit:
		p.wallet.Receive(credit.Grant{Payloads: int64(h.A), Announcements: int64(h.B), Tight: h.Flags&wire.Tight != 0})
		p.stalled = false
		p.flushSoon()
	case wire.Sync:
		p.acknowledge()
	case wire.Load, wire.Store, wire.Atomic, wire.Get, wire.Put:
		p.onAccess(h, body)
	case wire.Extents:
		p.onExtents(body)
	case wire.Done:
		p.onDone(h)
	case wire.Result:
		p.onResult(h, body)
	case wire.Borrow, wire.Lease, wire.Unlease:
		p.onLease(h, body)
	case wire.Fence:
		p.onFence(h, body)
	case wire.Rails:
		p.onRails(h, body)
	case wire.Closing:
		p.onClosing(h)
	case wire.Goodbye:
		p.onGoodbye()
	default:
		p.expel("it sent a " + h.Kind.String())
	}
}

func (p *Peer) acknowledge() {
	t := p.heardOn
	if t == nil || !t.working() {
		t = p.primary
	}
	if t != nil {
		t.post(wire.Header{Kind: wire.Ack}, nil)
		p.ackSent = p.inbox.Next()
	}
}

// lagging reports whether frames have waited longer than a delayed acknowledgement takes.
func (p *Peer) lagging() bool {
	if p.outbox.Safe() >= p.mark {
		p.mark, p.markedAt = p.outbox.Next(), p.e.now
	}
	return p.outbox.Len() > 0 && p.e.now-p.markedAt >= 2*failover.Tick
}

// abandonStream frees the kept frames, and counts the messages that were never acknowledged.
func (p *Peer) abandonStream() {
	p.flushes.finishAll(p.err)
	// A lossless path had these, but the peer may never read them.
	unconfirmed := int(max(0, min(p.lastMessage, p.outbox.Safe())-p.outbox.Acked()))
	for p.outbox.Len() > 0 {
		f, _ := p.outbox.Release(p.outbox.Next())
		if f.Kind == wire.Message && p.outbox.Safe() <= p.lastMessage {
			unconfirmed++
		}
		p.e.buffers.Put(f.body)
	}
	if !p.theyAreClosing {
		p.updateLoss(func(l *loss) { l.undelivered += unconfirmed })
	}
	p.outbox, p.inbox, p.heardOn, p.ackSent = failover.Outbox[frame]{}, failover.Inbox[frame]{}, nil, 0
}
