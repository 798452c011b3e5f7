package engine

import (
	"github.com/weft-fabric/weft/internal/container/block"
	"github.com/weft-fabric/weft/internal/container/slots"
)

// A large message of a stream (stream.go) need not wait for its receive. While the budget
// has room, a fetch with no op brings it into a block. It keeps its place among the waiting
// messages, and a receive that comes meanwhile takes over the fetch.

// stage starts such a fetch, if it may.
func (m *message) stage() {
	e := m.from.e
	if m.size > block.MaxSize || !e.matcher.spaces.isOpen(m.entry.Space) || !m.from.in.credit.Take(block.Footprint(m.size)) {
		return
	}
	f := m.newFetch()
	f.reserved = block.Footprint(m.size)
	f.startInto(block.Get(m.size))
}

// staged makes the message one that has its bytes.
func (f *fetch) staged() {
	if m := f.message; m != nil {
		r := &m.from.in
		r.finishSend(m, 0)
		if i := slots.Index(m.transfer); i < len(r.announced) && r.announced[i] == m {
			r.announced[i] = nil
		}
		m.block, m.reserved, m.transfer, m.lost, m.fetch = f.block, int32(f.reserved), 0, nil, nil
		f.block, f.reserved = nil, 0
	}
	f.recycle()
}

// stagingStopped is Stopped for a fetch with no op.
func (f *fetch) stagingStopped() {
	switch m := f.message; {
	case m == nil:
		f.recycle()
	case m.lost != nil:
		m.unstage()
	default:
		f.peer.transfers.Want(&f.incoming)
	}
}

// unstage leaves the message merely announced, if it is being staged.
func (m *message) unstage() {
	if f := m.fetch; f != nil && f.op == nil {
		m.fetch, f.message = nil, nil
		f.peer.transfers.Drop(&f.incoming)
	}
}
