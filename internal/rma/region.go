// Package rma is one-sided operations: regions, their keys, reads, writes, atomics and
// leases. It knows nothing of matching.
//
// An [Initiator] makes requests and a [Target] serves them. A request is a sequenced
// frame, so it takes effect exactly once. A few bytes travel with it or with its result,
// and more go as a bulk transfer.
package rma

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/internal/container/freelist"
	"github.com/weft-fabric/weft/internal/container/slots"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/sys/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

const maxRegions = 1 << 20

// Rights say what peers may do to a region.
type Rights uint8

// Package fabric documents these.
const (
	RemoteRead Rights = 1 << iota
	RemoteWrite
	RemoteAtomic
	RemoteUnaligned
)

// A Key names a region, and is the right to use it.
type Key struct {
	ID     uint64
	Secret [16]byte
}

// NumberedKey is a key that its user chooses. It has no ID, which no other key lacks.
func NumberedKey(n uint64) (key Key) {
	binary.LittleEndian.PutUint64(key.Secret[:], n)
	key.Secret[len(key.Secret)-1] = 1 // so that it is not the zero Key
	return key
}

// A Region is memory that peers may use.
type Region struct {
	Key    Key
	buf    []byte
	rights Rights

	users int // accesses being served

	inHeap     bool
	resident   wire.Extent // the last that was found in memory, at residentAt
	residentAt time.Duration

	// OnIdle, if set, is called when the last of those ends.
	OnIdle func()
}

// NewRegion checks that the memory allows the rights. That may be slow, and needs no lock.
// The key is a NumberedKey, or zero.
func NewRegion(key Key, buf []byte, rights Rights) (*Region, error) {
	switch allowed := memory.ProtectionOf(buf); {
	case rights == 0 || rights >= 2*RemoteUnaligned || rights&(RemoteAtomic|RemoteUnaligned) == RemoteUnaligned:
		return nil, errors.New("the access must be one or more of RemoteRead, RemoteWrite and RemoteAtomic, the last of which RemoteUnaligned needs")
	case rights&(RemoteWrite|RemoteAtomic) != 0 && allowed.Read && !allowed.Write:
		return nil, fmt.Errorf("%w: it is mapped read-only: register it with RemoteRead alone, or map it writable", errs.ErrFault)
	case !allowed.Read && (rights != RemoteWrite || !allowed.Write):
		return nil, fmt.Errorf("%w: some of it is not mapped, or cannot be read", errs.ErrFault)
	}
	return &Region{Key: key, buf: buf, rights: rights, inHeap: memory.Safe(buf)}, nil
}

// InUse reports whether an access to the region is being served.
func (r *Region) InUse() bool { return r.users > 0 }

func (r *Region) release() {
	r.users--
	if r.users == 0 && r.OnIdle != nil {
		r.OnIdle()
	}
}

func (r *Region) part(x wire.Extent) []byte { return r.buf[x.Offset:][:x.Length] }

// A Domain is an endpoint's regions, and its records for reuse. The zero value is empty.
type Domain struct {
	regions  slots.Table[*Region]
	numbered map[Key]*Region
	accesses freelist.List[Access]
	served   freelist.List[served]

	Totals Totals // of every session that there has been
}

// Add opens a region. Unless it has a numbered key, it gets a random one.
func (d *Domain) Add(r *Region) error {
	switch {
	case d.regions.Len()+len(d.numbered) >= maxRegions:
		return fmt.Errorf("%w: the endpoint has %d regions: close some, or register fewer and larger ones", errs.ErrLimit, maxRegions)
	case r.Key == Key{}:
		rand.Read(r.Key.Secret[:])
		r.Key.ID = d.regions.Add(r)
	case d.numbered[r.Key] != nil:
		return errors.New("an open region has that number: close it, or choose another")
	case d.numbered == nil:
		d.numbered = map[Key]*Region{r.Key: r}
	default:
		d.numbered[r.Key] = r
	}
	return nil
}

// Remove refuses new accesses to a region. Each Target must then stop serving it.
func (d *Domain) Remove(r *Region) {
	d.regions.Remove(r.Key.ID)
	if d.numbered[r.Key] == r {
		delete(d.numbered, r.Key)
	}
}

// DropFreeLists forgets the records kept for reuse.
func (d *Domain) DropFreeLists() {
	d.accesses, d.served = freelist.List[Access]{}, freelist.List[served]{}
}

// A status is the target's answer to an access. The numbers are on the wire.
type status uint8

const (
	granted status = iota
	wrongKey
	missingRight
	outOfRange
	misaligned
	faulted
)

// admit finds a region and checks an access to it, before any of it is made.
func (d *Domain) admit(key Key, right Rights, extents ...wire.Extent) (*Region, status) {
	r, ok := d.regions.Get(key.ID)
	if key.ID == 0 {
		r, ok = d.numbered[key]
	}
	if !ok || subtle.ConstantTimeCompare(r.Key.Secret[:], key.Secret[:]) == 0 {
		return nil, wrongKey
	}
	if r.rights&right == 0 {
		return r, missingRight
	}
	for _, x := range extents {
		if x.Offset > len(r.buf)-x.Length {
			return r, outOfRange
		}
	}
	return r, granted
}

// err explains a status to the initiator. For outOfRange, detail is the region's length.
func (s status) err(needed Rights, detail uint64) error {
	switch s {
	case granted:
		return nil
	case wrongKey:
		return fmt.Errorf("%w: the key is not that of an open region of this peer", errs.ErrAccess)
	case missingRight:
		name := map[Rights]string{RemoteRead: "RemoteRead", RemoteWrite: "RemoteWrite", RemoteAtomic: "RemoteAtomic"}[needed]
		return fmt.Errorf("%w: the region was not registered with %s", errs.ErrAccess, name)
	case outOfRange:
		return fmt.Errorf("%w: the range is outside the region's %d bytes", errs.ErrAccess, detail)
	case misaligned:
		return fmt.Errorf("%w: the region's start plus the offset must be a multiple of the number's size, which is 8 for a word", errs.ErrMisaligned)
	case faulted:
		return errs.ErrRemoteFault
	}
	return fmt.Errorf("%w: for unknown reason %d", errs.ErrAccess, s)
}
