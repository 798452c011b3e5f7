package engine

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/internal/memory"
	"github.com/weft-fabric/weft/internal/wire"
)

// Access is a set of rights to a region.
type Access uint8

// Package fabric documents these.
const (
	RemoteRead Access = 1 << iota
	RemoteWrite
	RemoteAtomic
)

// A RegionKey names a region, and is the right to use it.
type RegionKey struct {
	ID     uint64
	Secret [16]byte
}

// A Region is memory that peers may use.
type Region struct {
	e      *Endpoint
	key    RegionKey
	buf    []byte
	rights Access

	users   int // accesses being served
	closers opQueue
}

// Register opens buf to the peers that hold the region's key.
func (e *Endpoint) Register(buf []byte, rights Access) (*Region, error) {
	allowed := memory.ProtectionOf(buf)
	e.acquire()
	defer e.mu.Unlock()
	var err error
	switch {
	case e.closing:
		err = ErrClosed
	case rights == 0 || rights > RemoteRead|RemoteWrite|RemoteAtomic:
		err = errors.New("the access must be one or more of RemoteRead, RemoteWrite and RemoteAtomic")
	case rights&(RemoteWrite|RemoteAtomic) != 0 && allowed.Read && !allowed.Write:
		err = fmt.Errorf("%w: it is mapped read-only: register it with RemoteRead alone, or map it writable", ErrFault)
	case !allowed.Read && (rights != RemoteWrite || !allowed.Write):
		err = fmt.Errorf("%w: some of it is not mapped, or cannot be read", ErrFault)
	case e.regions.Len() >= maxRegions:
		err = errTooManyRegions
	}
	if err != nil {
		return nil, opError("register", nil, err)
	}
	r := &Region{e: e, buf: buf, rights: rights}
	r.key.ID = e.regions.Add(r)
	rand.Read(r.key.Secret[:])
	return r, nil
}

// Key returns the region's key.
func (r *Region) Key() RegionKey { return r.key }

// Close returns once no peer can touch the region.
func (r *Region) Close() {
	e := r.e
	e.lock()
	defer e.unlock()
	_, _ = e.run(context.Background(), r.startClose()) // it cannot fail
}

func (r *Region) startClose() *op {
	e := r.e
	e.regions.Remove(r.key.ID)
	for _, p := range e.peerList {
		p.endLeases(r)
		if r.users > 0 {
			p.stopServing(r)
		}
	}
	o := e.newOp(closeOp, nil, nil)
	if r.users == 0 {
		o.finish(nil)
	} else {
		r.closers.push(o)
		e.closingRegions.push(o)
	}
	return o
}

// A verdict is the target's answer to an access. The numbers are on the wire.
type verdict uint8

const (
	granted verdict = iota
	deniedKey
	deniedRight
	deniedRange
	deniedAlignment
	faulted
)

// admit finds a region and checks an access to it, before any of it is made.
func (e *Endpoint) admit(key RegionKey, right Access, extents ...wire.Extent) (*Region, verdict) {
	r, ok := e.regions.Get(key.ID)
	if !ok || subtle.ConstantTimeCompare(r.key.Secret[:], key.Secret[:]) == 0 {
		return nil, deniedKey
	}
	if r.rights&right == 0 {
		return r, deniedRight
	}
	for _, x := range extents {
		if x.Offset > len(r.buf)-x.Length {
			return r, deniedRange
		}
	}
	return r, granted
}

// err explains a verdict to the initiator. For deniedRange, detail is the region's length.
func (v verdict) err(kind opKind, detail uint64) error {
	switch v {
	case granted:
		return nil
	case deniedKey:
		return fmt.Errorf("%w: the key is not that of an open region of this peer", ErrAccess)
	case deniedRight:
		right := map[opKind]string{readOp: "RemoteRead", writeOp: "RemoteWrite", atomicOp: "RemoteAtomic"}[kind]
		return fmt.Errorf("%w: the region was not registered with %s", ErrAccess, right)
	case deniedRange:
		return fmt.Errorf("%w: the range is outside the region's %d bytes", ErrAccess, detail)
	case deniedAlignment:
		return fmt.Errorf("%w: the region's start plus the offset must be a multiple of 8", ErrMisaligned)
	case faulted:
		return errFaultThere
	}
	return fmt.Errorf("%w: for unknown reason %d", ErrAccess, v)
}
