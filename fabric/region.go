package fabric

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/internal/engine"
	"github.com/weft-fabric/weft/internal/rma"
)

// Access is a set of rights to a Region.
type Access uint8

// The rights that peers can be given.
const (
	RemoteRead   = Access(rma.RemoteRead)
	RemoteWrite  = Access(rma.RemoteWrite)
	RemoteAtomic = Access(rma.RemoteAtomic)

	// RemoteUnaligned, with RemoteAtomic, lets [PostAtomic] change numbers that are not aligned, as MPI allows.
	// Such a change is atomic only against others that are not aligned.
	RemoteUnaligned = Access(rma.RemoteUnaligned)
)

// A Region is memory that peers use with no part taken by this program.
type Region engine.Region

// Register opens buf to every connected peer that has the region's Key. The
// program may go on using buf, and orders its use with theirs by messages, or by
// package sync/atomic for words. It may be any memory, and is not touched until used.
// Rights that its mapping lacks are refused with [ErrFault], and an access to a part
// that faults later fails with the same.
//
// Over RDMA, large messages that are received into buf, or sent from it if it has RemoteRead, share its
// registration with each device, which locks the part of up to 80 MiB that they lie in. A peer's Read
// locks all of it. Its pages must not be remapped until Close.
func (e *Endpoint) Register(buf []byte, rights Access) (*Region, error) {
	r, err := e.engine.Register(buf, rma.Rights(rights))
	return (*Region)(r), err
}

// RegisterAs is Register for a region whose key is [NumberedKey] of a number that no other open region
// here has. That spares an exchange of keys, but any connected peer can guess one.
func (e *Endpoint) RegisterAs(number uint64, buf []byte, rights Access) (*Region, error) {
	r, err := e.engine.RegisterAs(rma.NumberedKey(number), buf, rma.Rights(rights))
	return (*Region)(r), err
}

// NumberedKey is the key of whichever region a peer has open under this number.
func NumberedKey(number uint64) Key { return Key{rma.NumberedKey(number)} }

// Key returns what a peer needs to use the region.
func (r *Region) Key() Key { return Key{(*engine.Region)(r).Key()} }

// Close returns once no peer can touch the memory. Accesses under way fail with
// [ErrAccess], as do later ones. Closing the endpoint closes its regions too.
func (r *Region) Close() error {
	(*engine.Region)(r).Close()
	return nil
}

// A Key names one Region. One from [Endpoint.Register] holds a random secret, so it cannot
// be guessed and never comes to name another. Keys are comparable.
type Key struct{ inner rma.Key }

const (
	keyFormat = 1
	keySize   = 1 + 8 + 16
)

// MarshalBinary encodes the key, secret included, in 25 bytes.
func (k Key) MarshalBinary() ([]byte, error) {
	return append(binary.LittleEndian.AppendUint64([]byte{keyFormat}, k.inner.ID), k.inner.Secret[:]...), nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (k *Key) UnmarshalBinary(b []byte) error {
	var err error
	switch {
	case len(b) > 0 && b[0] > keyFormat:
		err = fmt.Errorf("it has format %d and this Weft reads format %d: check that it is a key, or upgrade", b[0], keyFormat)
	case len(b) != keySize || b[0] != keyFormat:
		err = errors.New("it is damaged or cut short: pass exactly what Key.MarshalBinary returned")
	}
	if err != nil {
		return &OpError{Op: "parse key", Err: err}
	}
	k.inner = rma.Key{ID: binary.LittleEndian.Uint64(b[1:]), Secret: [16]byte(b[9:])}
	return nil
}

// String names the region without its secret.
func (k Key) String() string { return fmt.Sprintf("region-%x", k.inner.ID) }

// GoString keeps the secret out of %#v.
func (k Key) GoString() string { return "fabric.Key(" + k.String() + ")" }

// A Segment is one part of a batch: Buf is the local memory, and Offset (an
// int64) is where it starts in the region.
type Segment = rma.Segment

// MaxSegments is the most that one batch may have, and the most buffers of one message.
const MaxSegments = rma.MaxSegments

// Read fills into from the peer's region. A wrong key, a range out of bounds or a
// missing right gives [ErrAccess], touches nothing, and leaves the peer usable.
// One-sided operations that are pending together may take effect in any order,
// but atomics keep theirs among themselves.
func (p *Peer) Read(ctx context.Context, key Key, offset int64, into []byte) error {
	return p.inner().Transfer(ctx, false, key.inner, Segment{Offset: offset, Buf: into})
}

// Write copies from to the peer's region, and returns once it is there for any
// later message or access to see. It is refused as Read is. If it fails in any
// other way, or is cancelled, the range holds unspecified bytes.
func (p *Peer) Write(ctx context.Context, key Key, offset int64, from []byte) error {
	return p.inner().Transfer(ctx, true, key.inner, Segment{Offset: offset, Buf: from})
}

// PostRead starts a Read of many segments, all or none of which are allowed. The
// request owns their buffers until it ends, but not the list itself.
func (p *Peer) PostRead(key Key, segments ...Segment) Request {
	return Request{p.inner().PostTransfer(engine.Foreground, rma.Batch{Key: key.inner}, segments)}
}

// PostWrite is to Write as PostRead is to Read.
func (p *Peer) PostWrite(key Key, segments ...Segment) Request {
	return Request{p.inner().PostTransfer(engine.Foreground, rma.Batch{Write: true, Key: key.inner}, segments)}
}

// PostWriteNotify is PostWrite, after which the peer receives an empty message with the envelope. That
// comes exactly once, as soon as every segment is visible there, and in no set order with other
// messages. A write that is refused sends none; one that fails in another way may have.
func (p *Peer) PostWriteNotify(key Key, envelope Envelope, segments ...Segment) Request {
	return Space{}.PostWriteNotify(p, key, envelope, segments...)
}

// PostWriteNotify is [Peer.PostWriteNotify], with the message in this space.
func (s Space) PostWriteNotify(to *Peer, key Key, envelope Envelope, segments ...Segment) Request {
	notice := rma.Notice{Space: s.id, Tag: uint64(envelope.Tag), Data: envelope.Data}
	return Request{to.inner().PostTransfer(s.role, rma.Batch{Write: true, Key: key.inner, Notifies: true, Notice: notice}, segments)}
}
