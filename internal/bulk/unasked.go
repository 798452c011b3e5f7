package bulk

import (
	"slices"

	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/wire"
)

// A sender may follow an offer with its chunks at once, which saves a round trip. They name
// the sender's transfer, since the receiver's has no id yet. If the receiver has no place
// for them, it drops them and later asks as usual.
//
// Such a chunk can overtake its offer, on another connection, and is then kept until that comes.

const (
	// unaskedTarget stands for the receiver's id.
	unaskedTarget = ^uint64(0)

	maxEarlyChunks = 256
)

// unasked is the receiving side of that.
type unasked struct {
	targets map[uint64]*Incoming // by the sender's id
	early   []earlyChunk
	dropped failover.Seq // follows the latest offer of which a chunk could not be kept

	offer wire.Offer // that is being dispatched, until a transfer starts for it
}

type earlyChunk struct {
	header  wire.Header
	offered failover.Seq
	conn    *failover.Conn // that is still filling it, or nil
	data    *block.Block
}

// SendUnasked sends the chunks of an offer that has no keys, and has just gone in the stream.
func (t *Transfers) SendUnasked(x *Outgoing) {
	x.offeredIn = uint32(t.stream.Next() - 1)
	_ = t.pusher.start(x, unaskedTarget, x.memory.Size) // a peer that takes nothing is ended by its next frame
}

// UnaskedBacklog reports whether such chunks wait for a connection.
func (t *Transfers) UnaskedBacklog() bool { return t.pusher.unasked > 0 }

// BeginUnasked says that the offer in the latest frame is followed by its chunks. A transfer
// for it that Starts before EndUnasked takes them.
func (t *Transfers) BeginUnasked(offer wire.Offer) {
	t.unasked.offer = wire.Offer{Size: offer.Size, Transfer: offer.Transfer}
}

// EndUnasked has the sender stop, if none has.
func (t *Transfers) EndUnasked() {
	u := &t.unasked
	if u.offer.Transfer != 0 {
		t.stream.Send(wire.Header{Kind: wire.Pause, A: u.offer.Transfer}, nil)
	}
	u.offer.Transfer = 0
	t.dropEarly(func(k earlyChunk) bool { return k.conn == nil && k.offered < t.stream.Received() })
}

// takeUnasked reports whether the chunks that a new transfer needs are on their way.
func (t *Transfers) takeUnasked(x *Incoming) bool {
	u := &t.unasked
	if x.Theirs != u.offer.Transfer {
		return false
	}
	u.offer.Transfer = 0
	if x.memory.Size != u.offer.Size || t.stream.Received() <= u.dropped || !x.memory.Present(x.memory.Size, true) {
		return false
	}
	if u.targets == nil {
		u.targets = make(map[uint64]*Incoming)
	}
	u.targets[x.Theirs], x.wanted = x, true
	t.task.TickSoon()
	for i := 0; i < len(u.early); i++ {
		if k := u.early[i]; k.conn == nil && k.header.A == x.Theirs {
			_ = t.place(&k.header, len(k.data.Bytes), k.data.Bytes) // one that does not fit is dropped
		}
	}
	return true
}

func (u *unasked) forget(x *Incoming) {
	if u.targets[x.Theirs] == x {
		delete(u.targets, x.Theirs)
	}
}

// earlyPlace returns the place of a chunk that has overtaken its offer, or nil. It makes one
// for the chunk's first bytes.
func (t *Transfers) earlyPlace(c *failover.Conn, h *wire.Header, size int, first bool) *earlyChunk {
	u := &t.unasked
	if h.Flags != wire.Unasked {
		return nil
	}
	if i := slices.IndexFunc(u.early, func(k earlyChunk) bool { return k.conn == c && k.header == *h && len(k.data.Bytes) == size }); i >= 0 {
		return &u.early[i]
	}
	offered := t.stream.Received().Near(h.Seq)
	if !first || offered < t.stream.Received() {
		return nil
	}
	if size > block.MaxSize || len(u.early) == maxEarlyChunks || !t.budget.Take(block.Footprint(size)) {
		u.dropped = max(u.dropped, offered+1)
		return nil
	}
	u.early = append(u.early, earlyChunk{*h, offered, c, block.Get(size)})
	return &u.early[len(u.early)-1]
}

// onEarly takes a chunk that has come whole to such a place.
func (t *Transfers) onEarly(k *earlyChunk) error {
	k.conn = nil
	if k.offered >= t.stream.Received() {
		return nil
	}
	h, data := k.header, k.data
	err := t.place(&h, len(data.Bytes), data.Bytes)
	t.dropEarly(func(other earlyChunk) bool { return other.data == data })
	return err
}

func (t *Transfers) dropEarly(chosen func(earlyChunk) bool) {
	t.unasked.early = slices.DeleteFunc(t.unasked.early, func(k earlyChunk) bool {
		if !chosen(k) {
			return false
		}
		t.budget.Return(block.Footprint(len(k.data.Bytes)))
		if k.conn == nil { // otherwise a job may still be filling it
			k.data.Free()
		}
		return true
	})
}
