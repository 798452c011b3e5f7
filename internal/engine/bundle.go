package engine

import (
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

const (
	// The receiver works on one bundle while the sender fills the next.
	maxBundled     = 24
	maxBundledSize = 2 << 10
	bundleCapacity = 4 * (wire.BundledSize + maxBundledSize)

	// maxKeptBundle is a power of two, as the stream's copy of it is.
	maxKeptBundle = 8 << 10
)

// A bundle gathers small messages that are posted in a row to one peer.
// They share one frame, and so its calls, its accounts and its cache lines. Without bundles
// the rate of 8-byte messages on shm is halved, and so it is without unbundle.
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
	if size > maxBundledSize {
		return false
	}
	room := 0
	switch {
	case p.ring != nil && p.canSendLossless(size):
		room = p.ring.ring.Room(min(bundleCapacity, p.paths.EagerLimit))
	case p.stream.Ready() && !p.paths.Primary.Lossless && p.out.credit.Ample():
		room = min(p.paths.EagerLimit, maxKeptBundle)
	}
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
		if !plain || !b.open(p, o.entry.Space, o.status.Data, size) {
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
	size := b.used - b.count*wire.BundledSize
	cost := credit.CostOfSmall(b.count, size) - b.rebate
	if !c.Lossless {
		b.sendKept(p, cost)
		return
	}
	h := wire.Header{Kind: wire.Bundle, Seq: uint32(p.stream.Next()), Ack: uint32(p.stream.Received()), A: b.space, B: b.data}
	h.Encode(head)
	// It promised room, so if it refuses it is about to go down.
	c.Blocked, c.Unflushed = !c.Driver.Send(head, b.body[:b.used]), true
	p.sentLossless(b.count, size, cost)
}

// sendKept sends the bundle as one frame of the stream, which keeps a copy.
func (b *bundle) sendKept(p *Peer, cost int) {
	h, body := wire.Header{Kind: wire.KeptBundle, A: b.space, B: b.data}, b.body[:b.used]
	p.paths.Primary.Counts.MessagesSent += uint64(b.count)
	if !p.stream.TrySend(h, body, false) {
		p.stream.Send(h, body)
	}
	p.out.credit.Spend(cost)
	p.out.lastMessage = p.stream.Next()
}
