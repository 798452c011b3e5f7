package engine

import (
	"maps"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// After one read of a region has been served, the initiator borrows a key to all
// of it on each path that can read directly. Later reads need nothing of the
// target, not even that it is running. Writes have no such short cut: the target
// fetches them, so that one that is late can never overwrite a newer one.

// maxLeases bounds the regions that one path has borrowed.
const maxLeases = 4096

// leases are the regions that can be read over one path. They end with it.
type leases struct {
	borrowed   map[RegionKey]lease
	lent       map[*Region]provider.Key
	turnedAway int // for lack of room in borrowed
}

// A lease is zero while it has been asked for and not granted.
type lease struct {
	key    provider.Key
	length int
}

func (p *Peer) leaseFrame(kind wire.Kind, t *path, key RegionKey) (wire.Header, []byte) {
	return wire.Header{Kind: kind, Path: t.id, B: key.ID}, append(p.e.scratch(), key.Secret[:]...)
}

func (p *Peer) borrow(key RegionKey) {
	for _, t := range p.active {
		if _, asked := t.borrowed[key]; asked || t.direct == nil {
			continue
		}
		if len(t.borrowed) >= maxLeases {
			// A refusal is silent, so some of these may wait for ever. Scanning for them
			// each time would be slow, so it is done only as often as the table refills.
			if t.turnedAway++; t.turnedAway%maxLeases == 1 {
				maps.DeleteFunc(t.borrowed, func(_ RegionKey, l lease) bool { return l.length == 0 })
			}
			continue
		}
		if t.borrowed == nil {
			t.borrowed = make(map[RegionKey]lease)
		}
		t.borrowed[key] = lease{}
		p.control(p.leaseFrame(wire.Borrow, t, key))
	}
}

// findLeases gives a read the keys by which it can go directly, if there are any.
// One that is out of range gets none, so that the target explains why.
func (p *Peer) findLeases(o *op) bool {
	x := &o.transfer
	for _, t := range p.active {
		if l := t.borrowed[o.access.key]; l.length > 0 && o.memory.within(l.length) {
			x.keys = append(x.keys, wire.PathKey{Path: t.id, Key: l.key})
		}
	}
	return len(x.keys) > 0
}

func (l *layout) within(length int) bool {
	for i := range l.pieces {
		if l.pieces[i].remote > length-len(l.pieces[i].buf) {
			return false
		}
	}
	return l.size > 0
}

// onLease takes any of the three frames about a lease.
func (p *Peer) onLease(h *wire.Header, body []byte) {
	r, key := wire.NewReader(body), RegionKey{ID: h.B}
	r.Fill(key.Secret[:])
	var l lease
	if h.Kind == wire.Lease {
		l = lease{r.Key(), r.Length()}
	}
	t := p.pathByID(h.Path)
	switch {
	case !r.Done():
		p.expel("it sent a malformed lease")
	case t == nil || t.direct == nil:
	case h.Kind == wire.Borrow:
		t.lendRegion(key)
	case h.Kind == wire.Unlease:
		delete(t.borrowed, key)
	default:
		if _, asked := t.borrowed[key]; asked {
			t.borrowed[key] = l
		}
	}
}

func (t *path) lendRegion(key RegionKey) {
	p := t.peer
	region, v := t.e.admit(key, RemoteRead)
	if v == deniedKey {
		p.control(p.leaseFrame(wire.Unlease, t, key))
	}
	if v != granted || len(region.buf) == 0 || p.closing {
		return
	}
	direct, ok := t.direct.Expose(region.buf)
	if !ok {
		return
	}
	// It asks again when a key has stopped working, as one revocation may end them all.
	if old, had := t.lent[region]; had {
		t.direct.Release(old)
	} else if t.lent == nil {
		t.lent = make(map[*Region]provider.Key)
	}
	t.lent[region] = direct
	h, body := p.leaseFrame(wire.Lease, t, key)
	p.control(h, wire.AppendLength(wire.AppendKey(body, direct), len(region.buf)))
}

func (p *Peer) endLeases(region *Region) {
	for _, t := range p.paths {
		if key, lent := t.lent[region]; lent {
			t.direct.Revoke(key)
			delete(t.lent, region)
			p.control(p.leaseFrame(wire.Unlease, t, region.key))
		}
	}
}
