// Package address encodes who an endpoint is and where it can be reached.
package address

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Secret is the right to connect to one endpoint.
type Secret [16]byte

// ID is that of the endpoint whose own secret this is. Ids are public, so a handshake
// takes one only with the secret that leads to it.
func (s Secret) ID() provider.ID {
	sum := sha256.Sum256(append([]byte("weft endpoint id 1: "), s[:]...))
	return provider.ID(sum[:])
}

// An Address is everything needed to connect to an endpoint.
type Address struct {
	ID, Node provider.ID
	Secret   Secret
	Rails    []Rail
}

// A Rail is a provider's rail, with the provider's name.
type Rail struct {
	Provider string
	provider.Rail
}

const (
	// MaxRails is the most that an address holds.
	MaxRails = 128

	maxProviderName = 32

	// maxRailBytes keeps a handshake within the smallest frame that a provider may have.
	maxRailBytes = 3000
)

// String is the endpoint's short name. It leaves out the secret.
func (a Address) String() string { return "weft-" + hex.EncodeToString(a.ID[:4]) }

// Append adds the encoded address, secret and all, to b.
func (a Address) Append(b []byte) []byte {
	b = append(b, a.ID[:]...)
	b = append(b, a.Node[:]...)
	b = append(b, a.Secret[:]...)
	return AppendRails(b, a.Rails)
}

// Read reads what [Address.Append] wrote.
func Read(r *wire.Reader) Address {
	var a Address
	r.Fill(a.ID[:])
	r.Fill(a.Node[:])
	r.Fill(a.Secret[:])
	a.Rails = ReadRails(r)
	return a
}

// Fit returns as many of the rails as an address can hold, and the others. Providers take
// turns, so that one with many rails leaves room for the rest.
func Fit(rails []Rail) (kept, left []Rail) {
	order, turns, counts := make([]int, len(rails)), make([]int, len(rails)), map[string]int{}
	for i, rail := range rails {
		order[i], turns[i] = i, counts[rail.Provider]
		counts[rail.Provider]++
	}
	slices.SortStableFunc(order, func(a, b int) int { return turns[a] - turns[b] })
	fits, size, count := make([]bool, len(rails)), 0, 0
	for _, i := range order {
		if grown := size + len(rails[i].append(nil)); rails[i].valid() && count < MaxRails && grown <= maxRailBytes {
			fits[i], size, count = true, grown, count+1
		}
	}
	for i, rail := range rails {
		if fits[i] {
			kept = append(kept, rail)
		} else {
			left = append(left, rail)
		}
	}
	return kept, left
}

// AppendRails adds a list of rails that passed [Fit] to b.
func AppendRails(b []byte, rails []Rail) []byte {
	b = append(b, byte(len(rails)))
	for _, rail := range rails {
		b = rail.append(b)
	}
	return b
}

// ReadRails reads what AppendRails wrote.
func ReadRails(r *wire.Reader) []Rail {
	count := int(r.Byte())
	r.Require(count <= MaxRails)
	var rails []Rail
	for range min(count, MaxRails) {
		rails = append(rails, readRail(r))
	}
	return rails
}

// A rail's last byte holds its scope, its kind and this flag.
const (
	scopeMask, kindShift = 0x0f, 4
	farFlag              = 0x80
)

func (rail Rail) append(b []byte) []byte {
	flags := byte(rail.Scope) | byte(rail.Kind)<<kindShift
	if rail.Far {
		flags |= farFlag
	}
	subnet, _ := rail.Subnet.MarshalBinary() // it cannot fail
	b = wire.AppendText(b, rail.Provider)
	b = wire.AppendText(b, rail.Device)
	b = wire.AppendText(b, rail.Addr)
	b = wire.AppendText(b, string(subnet))
	return append(b, flags)
}

func readRail(r *wire.Reader) Rail {
	const maxSubnet = 16 + 1
	var rail Rail
	rail.Provider = r.Text(maxProviderName)
	rail.Device = r.Text(provider.MaxDeviceName)
	rail.Addr = r.Text(provider.MaxRailAddr)
	r.Require(rail.Subnet.UnmarshalBinary([]byte(r.Text(maxSubnet))) == nil)
	flags := r.Byte()
	rail.Scope, rail.Kind, rail.Far = provider.Scope(flags&scopeMask), provider.RailKind(flags&^farFlag>>kindShift), flags&farFlag != 0
	r.Require(rail.valid())
	return rail
}

func (rail Rail) valid() bool {
	return len(rail.Provider) <= maxProviderName && len(rail.Device) <= provider.MaxDeviceName &&
		len(rail.Addr) <= provider.MaxRailAddr && rail.Scope <= provider.Node && rail.Kind <= provider.Forwarded &&
		printable(rail.Provider) && printable(rail.Device)
}

// printable keeps a peer's names from forging lines in errors and logs.
func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// RailsOf returns one provider's rails.
func (a Address) RailsOf(name string) (rails []provider.Rail) {
	for _, rail := range a.Rails {
		if rail.Provider == name {
			rails = append(rails, rail.Rail)
		}
	}
	return rails
}

// Describe names the rails' devices, for people.
func Describe(rails []Rail) []string {
	var names []string
	for _, rail := range rails {
		names = append(names, rail.Provider+":"+rail.Device)
	}
	return slices.Compact(names)
}
