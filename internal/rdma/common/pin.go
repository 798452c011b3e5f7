package common

import (
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

// A pin is one device's registration of a block, or of one window of it. Several jobs may want it at
// once, and the first makes it.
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
			p.registrar.warnOnce("cannot register a region for RDMA, so transfers with it are slower", ExplainLocking(err, len(p.buf)))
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
