package handshake

import (
	"encoding/binary"
	"net/netip"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/wire"
)

// An Intro is what each end tells the other once it is safe to.
type Intro struct {
	Addr       address.Address
	Generation uint64 // of Addr.Rails
	MaxRails   int
	NoFloor    bool // the other end starts with credit only for announcements

	// See [Session].
	Session, Yours uint64

	// The dialler names the connection and its two ends.
	Conn          uint16
	FlowOf        uint16 // the connection that it is a flow of, or zero
	Local, Remote address.Rail

	// The connection's ends as the sender sees them, with no zones. They are zero unless it goes over IP.
	Here, There netip.AddrPort
}

func (in Intro) append(b []byte) []byte {
	b = in.Addr.Append(b)
	for _, n := range []uint64{in.Generation, uint64(in.MaxRails), in.Session, in.Yours, uint64(in.Conn), uint64(in.FlowOf)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	for _, at := range []netip.AddrPort{in.Here, in.There} {
		b = wire.AppendText(b, address.EncodeSocket(netip.AddrPortFrom(at.Addr().WithZone(""), at.Port())))
	}
	return address.AppendRails(append(b, flag(in.NoFloor)), []address.Rail{in.Local, in.Remote})
}

func readIntro(r *wire.Reader) Intro {
	in := Intro{
		Addr: address.Read(r), Generation: r.Uint64(), MaxRails: r.Length(),
		Session: r.Uint64(), Yours: r.Uint64(), Conn: uint16(r.Uint64()), FlowOf: uint16(r.Uint64()),
		Here: readSocket(r), There: readSocket(r), NoFloor: r.Byte() != 0,
	}
	ends := address.ReadRails(r)
	r.Require(len(ends) == 2)
	if len(ends) == 2 {
		in.Local, in.Remote = ends[0], ends[1]
	}
	return in
}

func readSocket(r *wire.Reader) netip.AddrPort {
	const longest = 2 + 16
	text := r.Text(longest)
	at, ok := address.DecodeSocket(text)
	r.Require(ok || text == address.EncodeSocket(netip.AddrPort{}))
	return at
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// A Policy is an endpoint's WEFT_ENCRYPT. The numbers are on the wire.
type Policy uint8

// Package fabric documents these.
const (
	On Policy = iota
	Off
	Require
)

// Terms are what one end brings to the choice of whether to seal. Each end's are authenticated,
// and both make that choice alike.
type Terms struct {
	Node    provider.ID
	Policy  Policy
	CanSeal bool
}

func (t Terms) append(b []byte) []byte {
	return append(append(b, t.Node[:]...), byte(t.Policy), flag(t.CanSeal))
}

func readTerms(r *wire.Reader) (t Terms) {
	r.Fill(t.Node[:])
	t.Policy, t.CanSeal = Policy(r.Byte()), r.Byte() != 0
	r.Require(t.Policy <= Require)
	return t
}

// agree says whether a connection from a rail of this scope is sealed, and whether it may be used.
// A loopback rail alone does not show that it stays on the host, since a proxy may listen there.
func agree(a, b Terms, scope provider.Scope) (sealed, allowed bool) {
	if a.Node == b.Node && scope != provider.Network {
		return false, true
	}
	sealed = a.CanSeal && b.CanSeal && (a.Policy != Off || b.Policy != Off)
	return sealed, sealed || a.Policy != Require && b.Policy != Require
}

// isOf reports whether the Intro is that endpoint's, and shows it by holding its secret.
func (in Intro) isOf(id provider.ID) bool { return in.Addr.ID == id && in.Addr.Secret.ID() == id }
