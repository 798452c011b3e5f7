package engine

import (
	"bytes"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/credit"
	"github.com/weft-fabric/weft/internal/rma"
	"github.com/weft-fabric/weft/internal/schedule"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
	"github.com/weft-fabric/weft/internal/wire"
)

func seededScript(seed byte, length int) []byte {
	script := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
	return script
}

// FuzzEndpoint has a busy endpoint's peer send frames in a senseless order. Whatever
// comes of that, memory stays bounded, no buffer is touched without the right to,
// every operation ends and Close returns.
func FuzzEndpoint(f *testing.F) {
	for seed := range byte(32) {
		f.Add(seed, seed%3 == 0, seededScript(seed, 200))
	}
	f.Fuzz(func(t *testing.T, seed byte, lossless bool, script []byte) {
		const mostSteps = 200
		fuzztest.LimitAllocation(t, 64<<20)
		r := newRogue(t, uint64(seed), lossless)
		r.script = script
		for step := 0; step < mostSteps && len(r.script) > 0; step++ {
			r.act()
			r.check()
		}
		r.close()
	})
}

// FuzzUnproven sends any frames on a new connection. Without the secret, they make
// no peer, disturb none, and are forgotten in time.
func FuzzUnproven(f *testing.F) {
	f.Add([]byte{byte(wire.Hello), 0, 0, 0, byte(wire.Keepalive), 0, 0, 1, 0, byte(wire.Proof), 0, 0, 1, 30})
	f.Add([]byte{byte(wire.Message)})
	f.Fuzz(func(t *testing.T, input []byte) {
		fuzztest.LimitAllocation(t, 4<<20)
		sim := connectedSim(t, 1)
		h, port := sim.hosts[0], sim.net.hosts[0]
		conn := &simConn{port: port, wire: sim.net.wires[0]}
		sink := port.host.Accept(conn)
		for s := fuzztest.Script(input); len(s) > 0; {
			header := wire.Header{Kind: wire.Kind(s.Byte()), A: fuzztest.Pick[uint64](&s, wire.Magic, 0), B: fuzztest.Pick[uint64](&s, wire.Version, 0)}
			body := helloOf(sim.hosts[1].e.host.Addr.ID, h.e.host.Addr.ID, []byte("a guess"))
			if s.Below(2) == 1 {
				body = s.Bytes(s.Below(256))
			}
			var head provider.Head
			header.Encode(&head)
			sink.Frame(&head, body)
		}
		for deadline := sim.net.now + 2*h.e.config.PeerTimeout; !conn.closed; sim.step() {
			sim.must(sim.net.now < deadline, "the stranger was kept")
			sim.net.now += schedule.PauseThreshold / 2
		}
		require.Equal(t, []*Peer{h.peer}, h.e.peers.list)
	})
}

// A rogue follows a script. It forges frames from an honest host to the victim.
type rogue struct {
	*sim
	script         fuzztest.Script
	victim, honest *simHost
	nets           []*simNet
	readOnly       *Region
	readOnlyBytes  []byte
	others         []Request // the victim's operations that are neither sends nor receives
}

func newRogue(t *testing.T, seed uint64, lossless bool) *rogue {
	r := new(rogue)
	if lossless {
		d := newDuo(t, seed, false)
		d.lossless.direct = seed&2 != 0
		r.sim, r.nets = &sim{t: t, seed: seed, rng: d.lossy.rng, net: d.lossy}, []*simNet{d.lossless, d.lossy}
		for side, e := range d.ends {
			r.hosts[side] = &simHost{e: e, peer: d.peers[side]}
			r.register(r.hosts[side])
		}
		require.NoError(t, d.await(t, d.peers[0].startConnect(d.peers[0].paths.Connector.Addr.Secret)))
		require.True(t, d.peers[0].paths.Primary.Lossless)
	} else {
		r.sim = connectedSim(t, seed)
		r.nets = []*simNet{r.net}
	}
	r.victim, r.honest = r.hosts[0], r.hosts[1]
	var err error
	r.readOnlyBytes = slices.Clone(simBytes[:8192])
	r.readOnly, err = r.victim.e.Register(r.readOnlyBytes, rma.RemoteRead)
	require.NoError(t, err)
	r.warmUp()
	return r
}

// warmUp leaves honest work of every kind part done, so that forged ids name something.
func (r *rogue) warmUp() {
	v := r.victim
	for range r.seed / 4 % 8 {
		for _, h := range r.hosts {
			r.send(h, r.rng.IntN(2), 2+r.rng.IntN(40_000))
			r.receive(h, simLanes[r.rng.IntN(2)], nil, 40_000)
			request := h.peer.postTransfer(r.rng.IntN(2) == 0, r.other(h).region.Key(), []rma.Segment{{Offset: 8, Buf: make([]byte, 40_000)}})
			if h == v {
				r.others = append(r.others, request)
			}
		}
		for range r.rng.IntN(4) {
			r.pass(200*time.Microsecond, v, r.honest)
		}
	}
}

func (r *rogue) receive(h *simHost, lane simLane, from *Peer, size int) {
	o := &simOp{buf: make([]byte, size)}
	o.request = h.e.PostRecv(Selector{From: from, Space: lane.space, Tag: lane.tag, Ignore: lane.ignore}, o.buf)
	h.recvs = append(h.recvs, o)
}

func (r *rogue) act() {
	s, v := &r.script, r.victim
	switch s.Below(12) {
	case 0:
		r.send(fuzztest.Pick(s, v, r.honest), s.Below(len(simLanes)), max(2, r.size()))
	case 1:
		h := fuzztest.Pick(s, v, r.honest)
		r.receive(h, fuzztest.Pick(s, simLanes[:]...), fuzztest.Pick(s, h.peer, nil), r.size())
	case 2:
		segments := []rma.Segment{{Offset: 8, Buf: make([]byte, r.size())}, {Offset: 50_000, Buf: make([]byte, r.size())}}
		r.others = append(r.others, v.peer.postTransfer(s.Below(2) == 0, r.honest.region.Key(), segments[:1+s.Below(2)]))
	case 3:
		r.chore()
	case 4:
		for range 1 + s.Below(8) {
			r.pass(200*time.Microsecond, v, r.honest)
		}
	case 5: // the honest host would hang up if it saw the answers to what it never sent
		r.pass(time.Microsecond<<s.Below(24), v)
		for _, n := range r.nets {
			for _, c := range n.hosts[0].conns {
				c.out = nil
			}
		}
	default:
		r.forge()
	}
}

func (r *rogue) chore() {
	s, v := &r.script, r.victim
	switch s.Below(7) {
	case 0:
		r.others = append(r.others, v.peer.out.postAtomic(r.honest.region.Key(), rma.Atomic{Op: rma.FetchAdd, Operand: 1}, nil).request())
	case 1:
		r.others = append(r.others, v.peer.out.startFlush().request())
	case 2:
		r.honest.peer.postTransfer(s.Below(2) == 0, v.region.Key(), []rma.Segment{{Offset: 8, Buf: make([]byte, r.size())}})
	case 3:
		r.net.strike()
	case 4:
		if v.closing == nil {
			v.closing = v.e.startClose()
		}
	default:
		if all := r.requests(); len(all) > 0 {
			fuzztest.Pick(s, all...).Cancel()
		}
	}
}

func (r *rogue) requests() []Request {
	all := slices.Clone(r.others)
	for _, o := range slices.Concat(r.victim.sends, r.victim.recvs) {
		all = append(all, o.request)
	}
	return all
}

func (r *rogue) pass(d time.Duration, hosts ...*simHost) {
	for _, n := range r.nets {
		n.now += d
	}
	for _, h := range hosts {
		h.e.step()
	}
}

func (r *rogue) size() int {
	return fuzztest.Pick(&r.script, 0, 1, 8, 100, 2048, provider.MinBody, 2*provider.MinBody, 40_000)
}

// number is likely to be a size, an id in use, or at the edge of a range.
func (r *rogue) number() uint64 {
	s := &r.script
	switch s.Below(4) {
	case 0:
		return uint64(r.size())
	case 1:
		return fuzztest.Pick[uint64](s, 2, 3, 16, 1<<20, 1<<31, 1<<40, math.MaxInt64-7, math.MaxInt64, 1<<63, math.MaxUint64)
	}
	id := uint64(s.Below(16))
	return (1+id/4)<<32 | id%4
}

func (r *rogue) forge() {
	s, p := &r.script, r.victim.peer
	if len(p.paths.Conns) == 0 {
		return
	}
	over := sinkOf(fuzztest.Pick(s, p.paths.Conns...))
	first := fuzztest.Pick(s, wire.Ack, wire.Message, wire.Load)
	last := map[wire.Kind]wire.Kind{wire.Ack: wire.Stalled, wire.Message: wire.KeptBundle, wire.Load: wire.Vector}[first]
	h := wire.Header{
		Kind: first + wire.Kind(s.Below(int(last-first)+1)), Flags: uint8(s.Below(8)),
		Conn: fuzztest.Pick(s, p.paths.Conns...).ID, A: r.number(), B: r.number(),
		Seq: uint32(int(p.stream.Received()) + fuzztest.Pick(s, 0, 0, 0, 0, 0, 1, 2, -1)),
		Ack: uint32(fuzztest.Pick(s, p.stream.Released(), p.stream.Next())),
	}
	if h.Kind == wire.Message || h.Kind == wire.Announce || h.Kind == wire.Bundle || h.Kind == wire.KeptBundle {
		lane := fuzztest.Pick(s, simLanes[:]...)
		h.A, h.B = lane.space, lane.tag
	}
	body := r.body(&h)
	if s.Below(16) == 15 {
		body = append(body[:s.Below(len(body)+1)], s.Bytes(s.Below(32))...)
	}
	var head provider.Head
	h.Encode(&head)
	if h.Kind != wire.Chunk || s.Below(2) == 0 {
		over.Frame(&head, slices.Clip(body)) // so that reading past its end panics
		return
	}
	copy(over.Landing(&head, len(body), 0), body)
	over.Landed(&head, len(body))
}

// body makes one that suits the kind, and names a region in the header if it needs one.
func (r *rogue) body(h *wire.Header) (b []byte) {
	s := &r.script
	if h.Kind >= wire.Load && !slices.Contains([]wire.Kind{wire.Extents, wire.Done, wire.Result}, h.Kind) {
		key := fuzztest.Pick(s, r.victim.region, r.readOnly, r.honest.region).Key()
		h.B, b = key.ID, key.Secret[:]
	}
	switch {
	case (h.Kind == wire.Store || h.Kind == wire.Put) && h.Flags == wire.Notifies:
		b = wire.AppendUint64(wire.AppendUint64(wire.AppendUint64(b, simLanes[0].space), simLanes[0].tag), r.number())
	case h.Kind == wire.Announce:
		if h.Flags&wire.HasData != 0 {
			b = wire.AppendUint64(b, r.number())
		}
		if head := simBytes[:min(r.size(), provider.MinBody)]; h.Flags&wire.HasHead != 0 {
			b = append(wire.AppendLength(b, len(head)), head...)
		}
	}
	words, payload := wordsIn(h.Kind), simBytes[1:][:min(r.size(), provider.MinBody)]
	switch h.Kind {
	case wire.Message, wire.Chunk, wire.Result:
		return slices.Clone(payload)
	case wire.Store:
		return append(wire.AppendUint64(b, r.number()), payload...)
	case wire.Vector:
		size := min(r.size(), rma.MaxVector)
		h.Flags = uint8(s.Below(int(rma.Compare)+2)) | fuzztest.Pick[uint8](s, 0, wire.Fetches)
		b = append(b, fuzztest.Pick[uint8](s, 0, 1, 2, 4, 8, 9)|fuzztest.Pick[uint8](s, 0, uint8(rma.Signed), uint8(rma.Float)))
		return append(wire.AppendLength(wire.AppendUint64(b, r.number()), size), simBytes[:size*s.Below(3)]...)
	case wire.Rails:
		rails := r.honest.e.Addr().Rails
		return address.AppendRails(nil, rails[:s.Below(len(rails)+1)])
	case wire.Bundle, wire.KeptBundle:
		for range s.Below(8) {
			var prefix [wire.BundledSize]byte
			size := fuzztest.Pick(s, 0, 1, 8, 100, credit.Small, credit.Small+1)
			wire.PutBundled(&prefix, uint64(s.Below(4)), size)
			b = append(append(b, prefix[:]...), simBytes[:size]...)
		}
		return b[:max(0, len(b)-fuzztest.Pick(s, 0, 0, 0, 1))]
	case wire.Extents:
		words *= 1 + s.Below(3)
	}
	for range words {
		b = wire.AppendUint64(b, r.number())
	}
	if (h.Kind == wire.Announce || h.Kind == wire.Put) && s.Below(2) == 0 {
		b = wire.AppendKey(append(b, byte(h.Conn), byte(h.Conn>>8)), provider.Key{ID: r.number()})
	}
	return b
}

func (r *rogue) check() {
	e, p := r.victim.e, r.victim.peer
	require.True(r.t, e.budget.Lent() >= 0 && e.budget.Lent() <= e.config.UnmatchedBudget, "the budget is overdrawn")
	require.True(r.t, p.in.credit.Held() >= 0 && p.in.credit.Held() <= e.config.UnmatchedBudget+2*credit.Floor, "too much is held")
	for _, o := range r.victim.recvs {
		if !o.ended && !o.request.pending() {
			o.ended, o.sum = true, crc32.ChecksumIEEE(o.buf)
		}
	}
}

func (r *rogue) close() {
	v := r.victim
	if v.closing == nil {
		v.closing = v.e.startClose()
	}
	for start := r.net.now; v.closing.pending; {
		require.LessOrEqual(r.t, r.net.now-start, 3*v.e.config.PeerTimeout, "Close hangs")
		r.pass(min(time.Millisecond+(r.net.now-start)/8, schedule.PauseThreshold), v, r.honest)
	}
	r.check()
	require.False(r.t, slices.ContainsFunc(r.requests(), Request.pending), "an operation outlived Close")
	require.Zero(r.t, v.peer.out.pending, "operations were miscounted")
	require.Zero(r.t, v.e.matcher.receives.Len(), "receives were miscounted")
	v.e.flush() // as finishClose does
	require.Zero(r.t, v.e.budget.Lent(), "the budget was not given back")
	require.False(r.t, v.region.region.InUse() || r.readOnly.region.InUse(), "an access is still being served")
	require.True(r.t, bytes.HasPrefix(simBytes, r.readOnlyBytes), "a region was written without the right")
	for _, o := range v.sends {
		require.True(r.t, bytes.HasPrefix(simBytes[o.serial*61+2:], o.buf[2:]), "a send's buffer was written")
	}
	for _, o := range v.recvs {
		require.Equal(r.t, o.sum, crc32.ChecksumIEEE(o.buf), "a buffer was touched after its receive ended")
	}
}
