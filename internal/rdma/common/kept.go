package common

import (
	"iter"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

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
	buf              []byte
	keepers, readers int
	pins             []*pin
}

func scaleOf(buf []byte) int { return bits.Len(uint(len(buf) - 1)) }

func cellOf(buf []byte) cell { return cell{scaleOf(buf), memory.Address(buf) >> scaleOf(buf)} }

func sameBuffer(a, b []byte) bool { return len(a) == len(b) && memory.Address(a) == memory.Address(b) }

// Keep implements [provider.Keeper].
func (k *Kept) Keep(buf []byte, readable bool) (forget func()) {
	at, b, readers := cellOf(buf), k.exactly(buf), 0
	if k.cells == nil {
		k.cells = map[cell][]*block{}
	}
	if b == nil {
		b = &block{buf: buf}
		k.cells[at], k.scales = append(k.cells[at], b), k.scales|1<<at.scale
	}
	if readable {
		readers = 1
	}
	b.keepers, b.readers = b.keepers+1, b.readers+readers
	return func() {
		b.keepers, b.readers = b.keepers-1, b.readers-readers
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

func (b *block) pin(r *Registrar, access rdma.Access) *pin {
	b.pins = slices.DeleteFunc(b.pins, func(p *pin) bool { return p.dropped.Load() })
	for _, p := range b.pins {
		if p.registrar == r && p.access == access {
			return p
		}
	}
	p := &pin{registrar: r, buf: b.buf, access: access}
	b.pins = append(b.pins, p)
	return p
}

func (b *block) dropPins() {
	for _, p := range b.pins {
		p.drop()
	}
	b.pins = nil
}

// A pin is one device's registration of a block. Several jobs may want it at once, and the first makes it.
type pin struct {
	registrar *Registrar
	buf       []byte
	access    rdma.Access

	once    sync.Once
	made    bool        // is set inside once
	region  rdma.Region // likewise; after that it needs the engine's lock, and ready
	dropped atomic.Bool

	ready bool // register has returned
	users int  // jobs, and reads that fill it
}

// register needs no lock, and reports whether the device took the memory. If not, each transfer
// registers its own buffer.
func (p *pin) register() bool {
	p.once.Do(func() {
		if p.dropped.Load() {
			return
		}
		var err error
		p.region, err = p.registrar.Device.Register(p.buf, p.access|p.registrar.Lasting)
		p.made = err == nil
		if err != nil {
			p.registrar.warnOnce("cannot register a whole region for RDMA, so transfers with it are slower", ExplainLocking(err, len(p.buf)))
		}
	})
	return p.made
}

// settle follows register, and reports whether the pin is usable.
func (p *pin) settle() bool {
	p.ready = true
	return p.usable()
}

func (p *pin) usable() bool { return p.ready && p.region != nil && !p.dropped.Load() }

func (p *pin) addrOf(part []byte) uint64 {
	return p.region.Addr() + uint64(memory.Address(part)-memory.Address(p.buf))
}

func (p *pin) release() {
	p.users--
	if p.dropped.Load() {
		p.drop()
	}
}

// drop ends peers' access at once. One that is not ready has given out no key.
func (p *pin) drop() {
	p.dropped.Store(true)
	if p.ready && p.region != nil && (p.users == 0 || p.access == rdma.RemoteRead) {
		_ = p.region.Close() // access ends either way
		p.region = nil
	}
}
