package common

import (
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/rdma"
)

// Exposures are what one connection lets its peer read. They implement [provider.Sharer], and the
// owner's side of [provider.Direct].
type Exposures struct {
	Registrar *Registrar

	exposed  map[provider.Key]exposure
	serial   uint32 // the upper half of a key's ID, since transfers from kept memory share the rest
	prepared *preparation
	spare    freelist.List[preparation]
}

// An exposure has a registration of its own, or else shares one.
type exposure struct {
	region rdma.Region
	pin    *pin
}

// A preparation is the job that registers a buffer ahead of its Expose.
type preparation struct {
	exposures *Exposures
	buf       []byte
	exposure
}

// Readiness implements [provider.Sharer].
func (e *Exposures) Readiness(buf []byte) provider.Readiness {
	switch p := e.Registrar.pinFor(buf, rdma.RemoteRead, true); {
	case p != nil && p.ready:
		return provider.Ready
	case p != nil || len(buf) >= MinRegistered:
		return provider.NeedsPreparing
	}
	return provider.BetterSent
}

// Prepare implements [provider.Preparer].
func (e *Exposures) Prepare(buf []byte) provider.Job {
	p := e.spare.Get()
	*p = preparation{e, buf, exposure{pin: e.Registrar.pinFor(buf, rdma.RemoteRead, true)}}
	if p.pin != nil {
		p.pin.users++
	}
	return p
}

func (p *preparation) Run() {
	if kept := p.pin != nil && p.pin.register(); !kept {
		p.region = p.exposures.Registrar.register(p.buf, rdma.RemoteRead)
	}
}

func (p *preparation) Done() {
	if p.pin != nil {
		p.pin.settle()
		p.pin.release()
	}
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

// Expose implements [provider.Direct].
func (e *Exposures) Expose(buf []byte) (key provider.Key, ok bool) {
	if len(buf) == 0 {
		return key, false
	}
	x := exposure{pin: e.Registrar.pinFor(buf, rdma.RemoteRead, false)}
	switch {
	case x.pin != nil:
	case e.prepared != nil && sameBuffer(e.prepared.buf, buf):
		x.region = e.takePrepared()
	default:
		x.region = e.Registrar.register(buf, rdma.RemoteRead)
	}
	switch {
	case x.pin != nil:
		key = x.pin.keyTo(buf)
	case x.region != nil:
		key = provider.Key{Addr: x.region.Addr(), ID: uint64(x.region.RemoteKey())}
	default:
		return key, false
	}
	if e.exposed == nil {
		e.exposed = map[provider.Key]exposure{}
	}
	e.serial = max(e.serial+1, 1) // zero is a lease's
	key.ID |= uint64(e.serial) << 32
	e.exposed[key] = x
	return key, true
}

func (p *pin) keyTo(part []byte) provider.Key {
	return provider.Key{Addr: p.addrOf(part), ID: uint64(p.region.RemoteKey())}
}

// Lease implements [provider.Sharer].
func (e *Exposures) Lease(buf []byte) (provider.Key, bool) {
	b := e.Registrar.Kept.exactly(buf)
	if b == nil {
		return provider.Key{}, false
	}
	p := b.pin(pinKey{e.Registrar, rdma.RemoteRead, wholeBlock})
	p.register()
	if usable := p.settle(); !usable {
		p.drop() // so that the next lease tries again
		return provider.Key{}, false
	}
	return p.keyTo(buf), true
}

// Release implements [provider.Direct].
func (e *Exposures) Release(key provider.Key) {
	if region := e.exposed[key].region; region != nil {
		_ = region.Close() // access ends either way
	}
	delete(e.exposed, key)
}

// Revoke implements [provider.Direct]. Whoever shared the key's registration gets a new one by asking again.
func (e *Exposures) Revoke(key provider.Key) {
	if p := e.exposed[key].pin; p != nil {
		p.drop()
	}
	e.Release(key)
}

// RevokeAll is for a connection that closes.
func (e *Exposures) RevokeAll() {
	e.Unprepare()
	for key := range e.exposed {
		e.Revoke(key)
	}
}
