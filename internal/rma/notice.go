package rma

import "github.com/weft-fabric/weft/internal/wire"

// A write may carry a notice in its request. The target makes a message of that as soon as the
// last byte is in place, so no frame follows the bytes, and none can be lost or repeated.

// A Notice is the envelope of that message.
type Notice struct{ Space, Tag, Data uint64 }

// An Inbox takes a peer's notices, which cost credit as its messages do.
type Inbox interface {
	// Expect spends the peer's credit for one, or says that it has none.
	Expect() error

	// Deliver follows Expect, if the write succeeds.
	Deliver(Notice)
}

func (n Notice) append(b []byte) []byte {
	return wire.AppendUint64(wire.AppendUint64(wire.AppendUint64(b, n.Space), n.Tag), n.Data)
}

// An optionalNotice is the zero value for a write that has none.
type optionalNotice struct {
	Notice
	set bool
}

func (t *Target) readNotice(h *wire.Header, r *wire.Reader) (optionalNotice, error) {
	if h.Kind != wire.Store && h.Kind != wire.Put || h.Flags != wire.Notifies {
		return optionalNotice{}, nil
	}
	return optionalNotice{Notice{r.Uint64(), r.Uint64(), r.Uint64()}, true}, t.s.inbox.Expect()
}

func (t *Target) deliver(n optionalNotice, result status) {
	if n.set && result == granted && !t.closing {
		t.s.inbox.Deliver(n.Notice)
	}
}
