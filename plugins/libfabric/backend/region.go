//go:build plugins

package backend

import (
	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/engine"
)

// A region is open on every endpoint of its domain, unless it is only for local use.
type region struct {
	member
	buf    []byte
	rights fabric.Access
	key    uint64
	open   map[*endpoint]*fabric.Region
}

func (d *domain) openRegion(buf []byte, access flags, key uint64) (*region, errno) {
	r := &region{member: member{domain: d}, buf: buf, key: key}
	if access&fiRemoteRead != 0 {
		r.rights |= fabric.RemoteRead
	}
	if access&fiRemoteWrite != 0 {
		r.rights |= fabric.RemoteWrite | fabric.RemoteAtomic | fabric.RemoteUnaligned
	}
	if r.rights == 0 {
		return r, 0
	}
	if d.regions[key] != nil {
		return nil, eNoKey
	}
	r.open = map[*endpoint]*fabric.Region{}
	for _, e := range d.endpoints {
		if err := r.openOn(e); err != nil {
			r.closeAll()
			return nil, errnoOf(err)
		}
	}
	d.regions[key] = r
	return r, 0
}

func (r *region) openOn(e *endpoint) error {
	// A caller's registration cache may keep an fi_mr past munmap.
	opened, err := e.fabric.RegisterAs(r.key, r.buf, r.rights|fabric.Access(engine.Remappable))
	if err == nil {
		r.open[e] = opened
	}
	return err
}

func (r *region) closeOn(e *endpoint) {
	if opened := r.open[e]; opened != nil {
		opened.Close()
		delete(r.open, e)
	}
}

func (r *region) closeAll() {
	for e := range r.open {
		r.closeOn(e)
	}
}

func (r *region) leave() errno {
	if r.rights != 0 {
		r.closeAll()
		delete(r.regions, r.key)
	}
	return r.member.leave()
}
