package common

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// Kept is the memory that stays mapped for a port, so that each device need register it only once
// for peers to read, and once for its own reads to fill. Those are apart so that the first can be
// revoked while the second is in use. The zero value has none.
type Kept struct {
	cells  map[cell][]*block
	scales uint64 // a bit for each that has been used
}

// A cell is an aligned span of addresses. A block is listed under the cell that it starts in, of the
// least scale that is as long as it is. So it ends in that cell or the next.
type cell struct {
	scale int
	index uintptr
}

// A block is one kept buffer, however many times it has been kept.
type block struct {
	buf                         []byte
	keepers, receivers, senders int
	pins                        map[pinKey]*pin
}

// Registering brings every page in and locks it, so a large block is registered a window at a time.
const (
	windowStride  = 64 << 20
	windowOverlap = 16 << 20 // the engine's longest read, so that each lies in one window

	// A transfer that fits no window has the whole block registered if it is at least this fraction of it.
	wholeFraction = 4

	wholeBlock = -1 // in place of a window
)

type pinKey struct {
	registrar *Registrar
	access    rdma.Access
	window    int
}

func scaleOf(buf []byte) int { return bits.Len(uint(len(buf) - 1)) }

func cellOf(buf []byte) cell { return cell{scaleOf(buf), memory.Address(buf) >> scaleOf(buf)} }

func sameBuffer(a, b []byte) bool { return len(a) == len(b) && memory.Address(a) == memory.Address(b) }

// Keep implements [provider.Keeper].
func (k *Kept) Keep(buf []byte, reuse provider.Reuse) (forget func()) {
	at, b := cellOf(buf), k.exactly(buf)
	if k.cells == nil {
		k.cells = map[cell][]*block{}
	}
	if b == nil {
		b = &block{buf: buf}
		k.cells[at], k.scales = append(k.cells[at], b), k.scales|1<<at.scale
	}
	if b.receivers == 0 {
		b.dropPins() // the pages may have changed since the earlier keepers came
	}
	b.count(reuse, 1)
	return func() {
		b.count(reuse, -1)
		b.dropPins()
		if b.keepers > 0 {
			return
		}
		k.cells[at] = slices.DeleteFunc(k.cells[at], func(other *block) bool { return other == b })
		if len(k.cells[at]) == 0 {
			delete(k.cells, at)
		}
	}
}

// Close ends every registration, now or with the last read that fills it.
func (k *Kept) Close() {
	for _, blocks := range k.cells {
		for _, b := range blocks {
			b.dropPins()
		}
	}
}

func (k *Kept) exactly(buf []byte) *block {
	for _, b := range k.cells[cellOf(buf)] {
		if sameBuffer(b.buf, buf) {
			return b
		}
	}
	return nil
}

// around visits the blocks that buf lies in, smaller scales first.
func (k *Kept) around(buf []byte) iter.Seq[*block] {
	return func(yield func(*block) bool) {
		start := memory.Address(buf)
		for scales := k.scales >> scaleOf(buf) << scaleOf(buf); scales != 0; scales &= scales - 1 {
			scale := bits.TrailingZeros64(scales)
			for back := range uintptr(2) {
				for _, b := range k.cells[cell{scale, start>>scale - back}] {
					inside := len(buf) <= len(b.buf) && start-memory.Address(b.buf) <= uintptr(len(b.buf)-len(buf))
					if inside && !yield(b) {
						return
					}
				}
			}
		}
	}
}

func (b *block) count(reuse provider.Reuse, change int) {
	b.keepers += change
	if reuse&provider.ReuseToReceive != 0 {
		b.receivers += change
	}
	if reuse&provider.ReuseToSend != 0 {
		b.senders += change
	}
}

// pinAround returns the pin that a transfer of part of the block may use, or nil.
func (b *block) pinAround(part []byte, r *Registrar, access rdma.Access) *pin {
	if access == rdma.RemoteRead && b.senders == 0 || access == rdma.LocalWrite && b.receivers == 0 {
		return nil
	}
	if len(b.buf) <= windowStride+windowOverlap {
		return b.pin(pinKey{r, access, wholeBlock})
	}
	if p := b.pins[pinKey{r, access, wholeBlock}]; p != nil && (p.usable() || !p.ready) {
		return p
	}
	switch offset := int(memory.Address(part) - memory.Address(b.buf)); {
	case offset%windowStride+len(part) <= windowStride+windowOverlap:
		return b.pin(pinKey{r, access, offset / windowStride})
	case len(part) >= len(b.buf)/wholeFraction:
		return b.pin(pinKey{r, access, wholeBlock})
	}
	return nil
}

func (b *block) pin(key pinKey) *pin {
	if p := b.pins[key]; p != nil && !p.dropped.Load() {
		return p
	}
	p := &pin{registrar: key.registrar, buf: b.buf, access: key.access}
	if key.window != wholeBlock {
		start := key.window * windowStride
		p.buf = b.buf[start:min(start+windowStride+windowOverlap, len(b.buf))]
	}
	if b.pins == nil {
		b.pins = map[pinKey]*pin{}
	}
	b.pins[key] = p
	return p
}

func (b *block) dropPins() {
	for _, p := range b.pins {
		p.drop()
	}
	b.pins = nil
}
