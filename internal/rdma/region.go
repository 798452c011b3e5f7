//go:build cgo && !noverbs

package rdma

// #cgo noescape weft_register
// #cgo nocallback weft_register
// #cgo noescape weft_deregister
// #cgo nocallback weft_deregister
// #include "shim.h"
import "C"

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"unsafe"
)

// A region's memory stays pinned for as long as the device knows its address, so
// the collector cannot free it and hand the pages to something else.
type region struct {
	c      *C.struct_weft_region
	addr   uint64
	pinner runtime.Pinner
}

// spareRegions keeps large messages, each of which is registered, from allocating.
var spareRegions = sync.Pool{New: func() any { return &region{c: new(C.struct_weft_region)} }}

func (d *device) Register(buf []byte, access Access) (Region, error) {
	r := spareRegions.Get().(*region)
	r.pinner.Pin(&buf[0])
	start := uintptr(unsafe.Pointer(&buf[0]))
	r.addr = uint64(start)
	if access&(RemoteRead|RemoteWrite) != 0 {
		// mlx4, and mlx5 before Linux 5.11, choose pages of up to 2 GiB by the real address, and
		// the device then takes the offset within one from this address.
		const offset = 2<<30 - 1
		r.addr = rand.Uint64()>>2&^offset | r.addr&offset
	}
	errno := C.weft_register(d.c, C.uintptr_t(start), C.size_t(len(buf)), C.uint64_t(r.addr), C.unsigned(access), r.c)
	if errno != 0 {
		r.recycle()
		return nil, check("ibv_reg_mr", errno)
	}
	return r, nil
}

func (r *region) Addr() uint64      { return r.addr }
func (r *region) LocalKey() uint32  { return uint32(r.c.local_key) }
func (r *region) RemoteKey() uint32 { return uint32(r.c.remote_key) }

// Close fails only for a device that has been removed, which accesses nothing.
func (r *region) Close() error {
	defer r.recycle()
	return check("ibv_dereg_mr", C.weft_deregister(r.c))
}

func (r *region) recycle() {
	r.pinner.Unpin()
	spareRegions.Put(r)
}
