package rma

import (
	"maps"
	"slices"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/failover"
	"github.com/weft-fabric/weft/internal/bulk"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/wire"
)

// After one read of a region has been served, the initiator borrows a provider's key to
// all of it on each connection that can read directly. Later reads need nothing of the
// target, not even that it is running. Writes earn leases of their own, on connections
// that can write directly; fence.go keeps a late one from overwriting a newer one.

// maxLeases bounds the regions that one connection has borrowed.
const maxLeases = 4096

type leaseKey struct {
	Key
	writing bool
}

// A lease is zero while it has been asked for and not granted.
type lease struct {
	key    provider.Key
	length int
}

// leases are the regions that we can use directly over one connection. They end with it.
type leases struct {
	byKey   map[leaseKey]lease
	skipped int // for lack of room
}

func canLease(c *failover.Conn, key leaseKey) bool {
	return c.Writer != nil || c.Direct != nil && !key.writing
}

func (s *Session) leaseFrame(kind wire.Kind, c *failover.Conn, key leaseKey) (wire.Header, []byte) {
	h, body := s.keyFrame(kind, key.Key)
	h.Conn = c.ID
	if key.writing {
		h.Flags = wire.Writing
	}
	return h, body
}

func (in *Initiator) borrow(key leaseKey) {
	for _, c := range in.s.paths.Active {
		if !canLease(c, key) {
			continue
		}
		l := in.leasesOn(c)
		if _, asked := l.byKey[key]; asked {
			continue
		}
		if len(l.byKey) < maxLeases {
			l.byKey[key] = lease{}
			in.s.stream.Send(in.s.leaseFrame(wire.Borrow, c, key))
			continue
		}
		// A refusal is silent, so some of these wait for ever. Scanning for them each
		// time would be slow, so it is done only as often as the table refills.
		if l.skipped%maxLeases == 0 {
			maps.DeleteFunc(l.byKey, func(_ leaseKey, l lease) bool { return l.length == 0 })
		}
		l.skipped++
	}
}

func (in *Initiator) leasesOn(c *failover.Conn) *leases {
	if in.borrowed == nil {
		in.borrowed = make(map[*failover.Conn]*leases)
	}
	if in.borrowed[c] == nil {
		in.borrowed[c] = &leases{byKey: make(map[leaseKey]lease)}
	}
	return in.borrowed[c]
}

func (in *Initiator) forgetLease(c *failover.Conn, key leaseKey) {
	if l := in.borrowed[c]; l != nil {
		delete(l.byKey, key)
	}
}

// appendLeases adds the keys by which an access can go directly. One that is empty or out
// of range gets none, so that the target explains why.
func (in *Initiator) appendLeases(keys []wire.ConnKey, a *Access) []wire.ConnKey {
	for _, c := range in.s.paths.Active {
		if in.borrowed[c] == nil {
			continue
		}
		l := in.borrowed[c].byKey[a.leaseKey()]
		outside := func(p bulk.Piece) bool { return p.Remote > l.length-len(p.Buf) }
		if l.length > 0 && a.memory.Size > 0 && !slices.ContainsFunc(a.memory.Pieces, outside) {
			keys = append(keys, wire.ConnKey{Conn: c.ID, Key: l.key})
		}
	}
	return keys
}

// onLease takes any of the three frames about a lease.
func (s *Session) onLease(h *wire.Header, body []byte) error {
	r := wire.NewReader(body)
	key := leaseKey{readKey(h, &r), h.Flags&wire.Writing != 0}
	var granted lease
	if h.Kind == wire.Lease {
		granted = lease{r.Key(), r.Length()}
	}
	switch c := s.paths.ByID(h.Conn); {
	case !r.Done():
		return errs.Violation("it sent a malformed lease")
	case c == nil || !canLease(c, key):
	case h.Kind == wire.Borrow:
		s.Target.lend(c, key)
	case h.Kind == wire.Unlease:
		s.Initiator.forgetLease(c, key)
	default:
		l := s.Initiator.leasesOn(c)
		if _, asked := l.byKey[key]; asked {
			l.byKey[key] = granted
		}
	}
	return nil
}

func (t *Target) lend(c *failover.Conn, key leaseKey) {
	s, right, expose := t.s, RemoteRead, c.Direct.Expose
	if key.writing {
		right, expose = RemoteWrite, c.Writer.ExposeWritable
	} else if c.Sharer != nil {
		expose = c.Sharer.Lease
	}
	region, result := s.domain.admit(key.Key, right)
	if result == wrongKey {
		s.stream.Send(s.leaseFrame(wire.Unlease, c, key))
	}
	if result != granted || len(region.buf) == 0 || t.closing {
		return
	}
	direct, ok := expose(region.buf)
	if !ok {
		return
	}
	if t.lent == nil {
		t.lent = make(map[*failover.Conn]map[leaseKey]provider.Key)
	}
	// It asks again when a key has stopped working, as one revocation may end them all.
	switch old, had := t.lent[c][key]; {
	case had && key.writing:
		c.Direct.Revoke(old)
	case had:
		c.Direct.Release(old)
	case t.lent[c] == nil:
		t.lent[c] = make(map[leaseKey]provider.Key)
	}
	t.lent[c][key] = direct
	h, body := s.leaseFrame(wire.Lease, c, key)
	s.stream.Send(h, wire.AppendLength(wire.AppendKey(body, direct), len(region.buf)))
}

func (t *Target) endLeases(region *Region) {
	for _, c := range t.s.paths.Conns {
		for _, key := range [...]leaseKey{{region.Key, false}, {region.Key, true}} {
			if _, lent := t.lent[c][key]; lent {
				t.revoke(c, key)
				t.s.stream.Send(t.s.leaseFrame(wire.Unlease, c, key))
			}
		}
	}
}

// revoke ends a lease, if there is one.
func (t *Target) revoke(c *failover.Conn, key leaseKey) {
	if direct, lent := t.lent[c][key]; lent {
		c.Direct.Revoke(direct)
		delete(t.lent[c], key)
	}
}
