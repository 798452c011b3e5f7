package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// The receiver works on one bundle while the sender fills the next.
	maxBundled     = 24
	maxBundledSize = 2 << 10
	bundleCapacity = 4 * (wire.BundledSize + maxBundledSize)
)

// A bundle gathers small messages that are posted in a row to one peer, over a ring.
// They share one frame, and so its calls, its accounts and its cache lines. Without bundles
// the rate of 8-byte messages is halved, and so it is without unbundle.
//
// Only PostSend, TrySend and sendQueued fill it, and whoever else takes the lock seals it. So the rest of the engine never sees
// one that is open, and what held when it was opened still holds when it is sealed.
type bundle struct {
	to          *Peer // nil unless it is open
	space, data uint64

	count      int
	used, room int // bytes of body
	rebate     int // how much less its messages cost than if all were credit.Small
	body       [bundleCapacity]byte
}

// open starts a bundle for a message that could go now, if it is small.
func (b *bundle) open(p *Peer, space, data uint64, size int) bool {
	if size > maxBundledSize || p.ring == nil || p.paths.EagerLimit < maxBundledSize {
		return false
	}
	room := p.ring.ring.Room(bundleCapacity)
	if room < wire.BundledSize+size {
		return false
	}
	b.to, b.space, b.data, b.count, b.used, b.rebate, b.room = p, space, data, 0, 0, 0, min(room, bundleCapacity)
	return true
}

func (b *bundle) takes(p *Peer, space, data uint64, size int) bool {
	return b.to == p && b.space == space && b.data == data && size <= maxBundledSize && b.used+wire.BundledSize+size <= b.room && b.count < maxBundled
}

// put adds a message that the bundle takes.
func (b *bundle) put(tag uint64, message []byte) {
	b.rebate += credit.Rebate(len(message))
	if dst := b.add(tag, len(message)); !cpu.CopyWords(dst, message) {
		copy(dst, message)
	}
}

// add is the part of put that inlines. It returns where the message's bytes go.
func (b *bundle) add(tag uint64, size int) []byte {
	record := b.body[b.used:]
	wire.PutBundled((*[wire.BundledSize]byte)(record), tag, size)
	b.used += wire.BundledSize + size
	b.count++
	return record[wire.BundledSize:][:size]
}

// bundleQueued finishes a waiting send if it can join a bundle, and otherwise seals any that is open.
// Without it, goroutines that outrun their receiver never catch up, and lose half of their rate.
func (s *sender) bundleQueued(o *op) bool {
	p, b, size := s.p, &s.p.e.bundle, len(o.buf)
	plain := o.mode == sendPlain && o.role != Expendable && o.parts.size == 0 && memory.InHeap(o.buf)
	if !plain || !b.takes(p, o.entry.Space, o.status.Data, size) {
		b.seal()
		if !plain || !p.canSendLossless(size) || !b.open(p, o.entry.Space, o.status.Data, size) {
			return false
		}
	}
	b.put(o.entry.Tag, o.buf)
	s.finish(o, nil)
	return true
}

func (b *bundle) seal() {
	if b.to != nil {
		b.send()
	}
}

// send leaves the flush to the end of the pass, for which its peer is listed.
func (b *bundle) send() {
	p, c, head := b.to, b.to.paths.Primary, &b.to.e.host.Head
	b.to = nil
	h := wire.Header{Kind: wire.Bundle, Seq: uint32(p.stream.Next()), Ack: uint32(p.stream.Received()), A: b.space, B: b.data}
	h.Encode(head)
	// It promised room, so if it refuses it is about to go down.
	c.Blocked, c.Unflushed = !c.Driver.Send(head, b.body[:b.used]), true
	size := b.used - b.count*wire.BundledSize
	p.sentLossless(b.count, size, credit.CostOfSmall(b.count, size)-b.rebate)
}

// onBundle takes in each message of a bundle.
func (c *conn) onBundle(h *wire.Header, body []byte) error {
	p := c.peer
	if !p.stream.ExpectsRun(&c.Conn, h.Seq) {
		return errs.Violation("it sent a bundle out of sequence")
	}
	for body = c.unbundle(h.A, h.B, body); len(body) > 0; body = c.unbundle(h.A, h.B, body) {
		tag, payload, ok := firstBundled(body)
		if !ok {
			return errs.Violation("it sent a malformed bundle")
		}
		p.arrived(c, 1, len(payload), 0) // onMessage takes the credit
		if err := p.in.onMessage(h.A, tag, h.B, payload); err != nil {
			return err
		}
		body = body[wire.BundledSize+len(payload):]
	}
	p.stream.Acknowledge()
	return nil
}

func firstBundled(body []byte) (tag uint64, payload []byte, ok bool) {
	if len(body) < wire.BundledSize {
		return 0, nil, false
	}
	tag, size := wire.Bundled((*[wire.BundledSize]byte)(body))
	if size > len(body)-wire.BundledSize {
		return 0, nil, false
	}
	return tag, body[wire.BundledSize:][:size], true
}

// unbundle delivers messages for as long as each is for the oldest receive and needs
// only a copy. It returns the rest.
func (c *conn) unbundle(space, data uint64, body []byte) []byte {
	p, rest := c.peer, body
	if !p.in.canSkipChecks(credit.CostOfSmall(maxBundled, len(body))) {
		return body
	}
	count, rebate := 0, 0
	for receives := &c.e.matcher.receives; len(rest) >= wire.BundledSize && count < maxBundled; count++ {
		tag, size := wire.Bundled((*[wire.BundledSize]byte)(rest))
		entry, end, envelope := receives.Front(), wire.BundledSize+size, match.Envelope{Space: space, Tag: tag, Source: p.session.Ours}
		if end > len(rest) || entry == nil || !entry.Matches(envelope) || !receives.Unclaimed(envelope) {
			break
		}
		o := entry.Value
		if !o.canFill(size) {
			break
		}
		receives.PopFront()
		payload := rest[wire.BundledSize:end:end]
		rest = rest[end:]
		dst := o.fill(p, tag, size)
		o.status.Data = data
		if !cpu.CopyWords(dst, payload) {
			copy(dst, payload)
			rebate += credit.Rebate(size)
		}
		if o.queued {
			o.queue.push(o)
		}
	}
	size := len(body) - len(rest) - count*wire.BundledSize
	p.arrived(c, count, size, credit.CostOfSmall(count, size)-rebate)
	return rest
}
