package wire

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/fabric/provider"
)

const (
	// MaxKeys is how many keys one Offer can have: one for each rail, and AnyConn.
	MaxKeys = provider.MaxRails + 1

	// FreeKeys is how many of those an announcement's own credit pays for.
	FreeKeys = 6

	// MaxOfferSize is the most that an encoded Offer takes.
	MaxOfferSize = 16 + MaxKeys*18

	// AnyConn in an Offer's last key says that the receiver may ask for keys to parts, by an Expose.
	AnyConn = 0
)

// An Offer describes bytes that stay with their sender until wanted.
type Offer struct {
	Size     int
	Transfer uint64
	Keys     []ConnKey
}

// A ConnKey lets the receiver read the bytes over one connection.
type ConnKey struct {
	Conn uint16
	Key  provider.Key
}

// OnRequest reports whether an Offer's keys end in AnyConn.
func OnRequest(keys []ConnKey) bool { return len(keys) > 0 && keys[len(keys)-1].Conn == AnyConn }

// Append adds the encoded offer to b.
func (o Offer) Append(b []byte) []byte {
	b = AppendUint64(AppendLength(b, o.Size), o.Transfer)
	for _, k := range o.Keys {
		b = AppendKey(binary.LittleEndian.AppendUint16(b, k.Conn), k.Key)
	}
	return b
}

// Offer reads what [Offer.Append] wrote, up to the end, adding its keys to keys.
func (r *Reader) Offer(keys []ConnKey) Offer {
	o := Offer{Size: r.Length(), Transfer: r.Uint64(), Keys: keys}
	for n := 0; n < MaxKeys && len(r.rest) > 0; n++ {
		o.Keys = append(o.Keys, ConnKey{uint16(r.Byte()) | uint16(r.Byte())<<8, r.Key()})
	}
	r.Require(o.Transfer != 0)
	return o
}

// AppendKey adds what [Reader.Key] reads.
func AppendKey(b []byte, k provider.Key) []byte { return AppendUint64(AppendUint64(b, k.Addr), k.ID) }

// Key reads a provider's key.
func (r *Reader) Key() provider.Key { return provider.Key{Addr: r.Uint64(), ID: r.Uint64()} }

// An Extent is part of a region.
type Extent struct{ Offset, Length int }

// ExtentSize is the length of an encoded Extent.
const ExtentSize = 16

// Append adds the encoded extent to b.
func (x Extent) Append(b []byte) []byte { return AppendLength(AppendLength(b, x.Offset), x.Length) }

// Extent reads what [Extent.Append] wrote.
func (r *Reader) Extent() Extent { return Extent{r.Length(), r.Length()} }
