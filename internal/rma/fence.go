package rma

import (
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// A leased write goes straight into the target's memory. If it fails or is cancelled,
// some of it may still be on its way, and nobody can call that back. So the initiator
// has the target revoke the lease, and starts no other access until it has.

func (in *Initiator) fence(key leaseKey) {
	for _, c := range in.s.paths.Conns {
		in.forgetLease(c, key)
	}
	in.fences++
	h, body := in.s.keyFrame(wire.Fence, key.Key)
	h.A = in.requests.Add(request{fence: true})
	in.s.stream.Send(h, body)
}

func (t *Target) onFence(h *wire.Header, body []byte) error {
	r := wire.NewReader(body)
	key := leaseKey{readKey(h, &r), true}
	if !r.Done() {
		return errs.Violation("it sent a malformed fence")
	}
	for _, c := range t.s.paths.Conns {
		t.revoke(c, key)
	}
	t.answer(h.A, granted, 0, nil)
	return nil
}
