package engine

import (
	"maps"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// After one read of a region has been served, the initiator borrows a key to all
// of it on each path that can read directly. Later reads need nothing of the
// target, not even that it is running. Writes earn leases of their own, on paths
// that can write directly; fence.go keeps a late one from overwriting a newer one.

// maxLeases bounds the regions that one path has borrowed.
const maxLeases = 4096

// leases are the regions that can be used directly over one path. They end with it.
type leases struct {
	borrowed   map[leaseKey]lease
	lent       map[leaseKey]provider.Key
	turnedAway int // for lack of room in borrowed
}

type leaseKey struct {
	RegionKey
	writing bool
}

func (o *op) leaseKey() leaseKey { return leaseKey{o.access.key, o.kind == writeOp} }

func (t *path) canLease(key leaseKey) bool { return t.writer != nil || t.direct != nil && !key.writing }

// A lease is zero while it has been asked for and not granted.
type lease struct {
	key    provider.Key
	length int
}

func (p *Peer) leaseFrame(kind wire.Kind, t *path, key leaseKey) (wire.Header, []byte) {
	h := wire.Header{Kind: kind, Path: t.id, B: key.ID}
	if key.writing {
		h.Flags = wire.Writing
	}
	return h, append(p.e.scratch(), key.Secret[:]...)
}

func (p *Peer) borrow(key leaseKey) {
	for _, t := range p.active {
		if _, asked := t.borrowed[key]; asked || !t.canLease(key) {
			continue
		}
		if len(t.borrowed) >= maxLeases {
			// A refusal is silent, so some of these may wait for ever. Scanning for them
			// each time would be slow, so it is done only as often as the table refills.
			if t.turnedAway++; t.turnedAway%maxLeases == 1 {
				maps.DeleteFunc(t.borrowed, func(_ leaseKey, l lease) bool { return l.length == 0 })
			}
			continue
		}
		if t.borrowed == nil {
			t.borrowed = make(map[leaseKey]lease)
		}
		t.borrowed[key] = lease{}
		p.control(p.leaseFrame(wire.Borrow, t, key))
	}
}

// findLeases gives an access the keys by which it can go directly, if there are any.
// One that is out of range gets none, so that the target explains why.
func (p *Peer) findLeases(o *op) bool {
	x := &o.transfer
	for _, t := range p.active {
		if l := t.borrowed[o.leaseKey()]; l.length > 0 && o.memory.within(l.length) {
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
	r, key := wire.NewReader(body), leaseKey{RegionKey{ID: h.B}, h.Flags&wire.Writing != 0}
	r.Fill(key.Secret[:])
	var l lease
	if h.Kind == wire.Lease {
		l = lease{r.Key(), r.Length()}
	}
	t := p.pathByID(h.Path)
	switch {
	case !r.Done():
		p.expel("it sent a malformed lease")
	case t == nil || !t.canLease(key):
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

func (t *path) lendRegion(key leaseKey) {
	p, right, expose := t.peer, RemoteRead, t.direct.Expose
	if key.writing {
		right, expose = RemoteWrite, t.writer.ExposeWritable
	}
	region, v := t.e.admit(key.RegionKey, right)
	if v == deniedKey {
		p.control(p.leaseFrame(wire.Unlease, t, key))
	}
	if v != granted || len(region.buf) == 0 || p.closing {
		return
	}
	direct, ok := expose(region.buf)
	if !ok {
		return
	}
	// It asks again when a key has stopped working, as one revocation may end them all.
	if old, had := t.lent[key]; had && key.writing {
		t.direct.Revoke(old)
	} else if had {
		t.direct.Release(old)
	} else if t.lent == nil {
		t.lent = make(map[leaseKey]provider.Key)
	}
	t.lent[key] = direct
	h, body := p.leaseFrame(wire.Lease, t, key)
	p.control(h, wire.AppendLength(wire.AppendKey(body, direct), len(region.buf)))
}

func (p *Peer) endLeases(region *Region) {
	for _, t := range p.paths {
		for _, key := range [...]leaseKey{{region.key, false}, {region.key, true}} {
			if t.revoke(key) {
				p.control(p.leaseFrame(wire.Unlease, t, key))
			}
		}
	}
}

// revoke ends a lease, and reports whether there was one.
func (t *path) revoke(key leaseKey) bool {
	direct, lent := t.lent[key]
	if lent {
		t.direct.Revoke(direct)
		delete(t.lent, key)
	}
	return lent
}
