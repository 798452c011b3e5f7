// Package address encodes who an endpoint is and where it can be reached.
package address

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/wire"
)

// A Secret is the right to connect to one endpoint.
type Secret [16]byte

// A Card is everything needed to connect to an endpoint.
type Card struct {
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
	maxProviderName = 32

	// maxRailBytes keeps a handshake within the smallest frame that a provider may have.
	maxRailBytes = 3000
)

// String is the endpoint's short name. It leaves out the secret.
func (c Card) String() string { return "weft-" + hex.EncodeToString(c.ID[:4]) }

// Append adds the encoded card, secret and all, to b.
func (c Card) Append(b []byte) []byte {
	b = append(b, c.ID[:]...)
	b = append(b, c.Node[:]...)
	b = append(b, c.Secret[:]...)
	return AppendRails(b, c.Rails)
}

// ReadCard reads what [Card.Append] wrote.
func ReadCard(r *wire.Reader) Card {
	var c Card
	r.Fill(c.ID[:])
	r.Fill(c.Node[:])
	r.Fill(c.Secret[:])
	c.Rails = ReadRails(r)
	return c
}

// Fit returns as many of the rails as a card can hold, and the others.
func Fit(rails []Rail) (kept, left []Rail) {
	size := 0
	for _, rail := range rails {
		if grown := size + len(rail.append(nil)); rail.valid() && len(kept) < provider.MaxRails && grown <= maxRailBytes {
			kept, size = append(kept, rail), grown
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
	r.Require(count <= provider.MaxRails)
	var rails []Rail
	for range min(count, provider.MaxRails) {
		rails = append(rails, readRail(r))
	}
	return rails
}

const farFlag = 0x80

func (rail Rail) append(b []byte) []byte {
	flags := byte(rail.Scope)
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
	rail.Scope, rail.Far = provider.Scope(flags&^farFlag), flags&farFlag != 0
	r.Require(rail.valid())
	return rail
}

func (rail Rail) valid() bool {
	return len(rail.Provider) <= maxProviderName && len(rail.Device) <= provider.MaxDeviceName &&
		len(rail.Addr) <= provider.MaxRailAddr && rail.Scope <= provider.Node &&
		printable(rail.Provider) && printable(rail.Device)
}

// printable keeps a peer's names from forging lines in errors and logs.
func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}
