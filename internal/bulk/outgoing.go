package bulk

import (
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Source owns an Outgoing.
type Source interface {
	// Faulted says that the memory cannot be read. It must withdraw the transfer.
	Faulted()
}

// An Outgoing is memory that the peer may take. It can be used again once it is withdrawn.
type Outgoing struct {
	Source Source
	memory *Layout

	id        uint64         // zero unless it is offered
	theirs    uint64         // the other side's id, while it wants chunks
	keys      []wire.ConnKey // by which the memory can be read
	allowance int            // the bytes to which the peer may yet ask for keys
	lent      bool           // to a provider
	loan      *Loan          // nil unless a job has read it

	offeredIn      uint32 // the number of that frame, if the chunks go unasked
	length, queued int    // of the bytes that are wanted; of those, that the pusher has had
	paging         bool   // a job is bringing in the next
}

// ID is the transfer's name on the wire, or zero if it is not offered.
func (x *Outgoing) ID() uint64 { return x.id }

// Wanted reports whether the peer has asked for chunks.
func (x *Outgoing) Wanted() bool { return x.theirs != 0 }

// Size is the length of its memory.
func (x *Outgoing) Size() int { return x.memory.Size }

// Pushing reports whether the peer has asked for bytes that it does not have yet.
func (t *Transfers) Pushing() bool {
	for x := range t.outgoing.All() {
		if x.Wanted() {
			return true
		}
	}
	return false
}

// Find returns the offered transfer with an id that the peer gave, or nil.
func (t *Transfers) Find(id uint64) *Outgoing {
	x, _ := t.outgoing.Get(id)
	return x
}

// Offer makes memory available to the peer, to read by up to maxKeys keys or else to ask for. The
// caller sends the result.
func (t *Transfers) Offer(x *Outgoing, source Source, memory *Layout, maxKeys int) wire.Offer {
	x.id, x.Source, x.memory = t.outgoing.Add(x), source, memory
	if maxKeys > 0 && len(memory.Pieces) == 1 && memory.Size > t.paths.EagerLimit {
		t.exposeWhole(x, maxKeys)
	}
	return wire.Offer{Size: memory.Size, Transfer: x.id, Keys: x.keys}
}

// Push sends memory to a transfer of the peer's that expects it.
func (t *Transfers) Push(x *Outgoing, source Source, memory *Layout, theirs uint64) error {
	x.id, x.Source, x.memory = t.outgoing.Add(x), source, memory
	return t.pusher.start(x, theirs, memory.Size)
}

// OnWant takes the peer's request for chunks.
func (t *Transfers) OnWant(h *wire.Header, body []byte) error {
	x := t.Find(h.A)
	if x == nil {
		return nil // it was withdrawn
	}
	r := wire.NewReader(body)
	length := r.Length()
	if !r.Done() || length == 0 || length > x.memory.Size || h.B == 0 || h.B == unaskedTarget || x.Wanted() && x.theirs != unaskedTarget {
		return errs.Violation("it asked for bytes that were not offered")
	}
	return t.pusher.start(x, h.B, length)
}

// OnPause takes back such a request.
func (t *Transfers) OnPause(h *wire.Header) {
	if x := t.Find(h.A); x != nil {
		x.theirs = 0
	}
}

// Withdraw makes offered memory its owner's again: now, or when the Loan that it returns has
// ended. Unless the peer has finished with it, reads that are under way are made to fail. It
// does nothing to a transfer that is not offered.
func (t *Transfers) Withdraw(x *Outgoing, finished bool) *Loan {
	for _, k := range x.keys {
		switch c := t.paths.ByID(k.Conn); {
		case c == nil || c.Direct == nil: // closing it revoked the key
		case finished:
			c.Direct.Release(k.Key)
		default:
			c.Direct.Revoke(k.Key)
		}
	}
	for c := range t.paths.AllConns {
		if x.lent && c.Lender != nil {
			c.Lender.Reclaim(x.id)
		}
	}
	t.outgoing.Remove(x.id)
	t.shared.forgetParts()
	loan := x.loan
	*x = Outgoing{keys: x.keys[:0]}
	if loan != nil && loan.jobs == 0 {
		loan.free()
		return nil
	}
	return loan
}
