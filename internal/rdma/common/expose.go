package common

import (
	"log/slog"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/rdma"
)

// A Registrar registers the user's buffers with a device, for one transfer each.
// Nothing is cached, since Go gives freed pages back to the kernel and then reuses
// their addresses.
type Registrar struct {
	Device rdma.Device
	Log    *slog.Logger
	warned atomic.Bool
}

// register returns nil if it fails, and says once why bulk data is being copied. It
// needs no lock.
func (r *Registrar) register(buf []byte, access rdma.Access) rdma.Region {
	region, err := r.Device.Register(buf, access)
	if err != nil && !r.warned.Swap(true) {
		r.Log.Warn("cannot register a buffer for RDMA, so large messages are copied", "reason", ExplainLocking(err, len(buf)))
	}
	return region
}

// Exposures are what one connection lets its peer read or write. The zero value has none.
type Exposures struct {
	regions  map[provider.Key]rdma.Region
	prepared *preparation
	spare    freelist.List[preparation]
}

// A preparation is the job that registers a buffer ahead of its Add.
type preparation struct {
	exposures *Exposures
	registrar *Registrar
	buf       []byte
	region    rdma.Region
}

// PrepareWith is [provider.Preparer.Prepare].
func (e *Exposures) PrepareWith(r *Registrar, buf []byte) provider.Job {
	p := e.spare.Get()
	*p = preparation{exposures: e, registrar: r, buf: buf}
	return p
}

func (p *preparation) Run() { p.region = p.registrar.register(p.buf, rdma.RemoteRead) }

func (p *preparation) Done() {
	p.exposures.Unprepare()
	p.exposures.prepared = p
}

// Unprepare implements [provider.Preparer].
func (e *Exposures) Unprepare() {
	if region := e.takePrepared(); region != nil {
		_ = region.Close() // nobody has its key
	}
}

func (e *Exposures) takePrepared() (region rdma.Region) {
	if p := e.prepared; p != nil {
		region, e.prepared, *p = p.region, nil, preparation{}
		e.spare.Put(p)
	}
	return region
}

// Add is [provider.Direct.Expose], for any kind of access.
func (e *Exposures) Add(r *Registrar, buf []byte, access rdma.Access) (provider.Key, bool) {
	if len(buf) == 0 {
		return provider.Key{}, false
	}
	var region rdma.Region
	if p := e.prepared; p != nil && access == rdma.RemoteRead && len(p.buf) == len(buf) && &p.buf[0] == &buf[0] {
		region = e.takePrepared()
	} else {
		region = r.register(buf, access)
	}
	if region == nil {
		return provider.Key{}, false
	}
	if e.regions == nil {
		e.regions = map[provider.Key]rdma.Region{}
	}
	key := provider.Key{Addr: region.Addr(), ID: uint64(region.RemoteKey())}
	e.regions[key] = region
	return key, true
}

// Release implements [provider.Direct].
func (e *Exposures) Release(key provider.Key) { e.Revoke(key) }

// Revoke implements [provider.Direct].
func (e *Exposures) Revoke(key provider.Key) {
	if region, ok := e.regions[key]; ok {
		delete(e.regions, key)
		_ = region.Close() // access ends either way
	}
}

// RevokeAll is for a connection that closes.
func (e *Exposures) RevokeAll() {
	e.Unprepare()
	for key := range e.regions {
		e.Revoke(key)
	}
}
