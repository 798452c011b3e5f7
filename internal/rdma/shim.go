//go:build cgo && !noverbs

package rdma

// #cgo LDFLAGS: -ldl
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"unsafe"
)

// load opens the library once. It is never unloaded.
var load = sync.OnceValue(func() error {
	if C.WEFT_HAS_HEADERS == 0 {
		return errors.New("this program was built without rdma-core's headers: install libibverbs-dev or rdma-core-devel, and rebuild it with go build -a")
	}
	var reason [512]C.char
	if !C.weft_load(&reason[0], C.size_t(len(reason))) {
		return fmt.Errorf("cannot load libibverbs (%s): install rdma-core 32 or later (on Debian, libibverbs1 and ibverbs-providers)", C.GoString(&reason[0]))
	}
	return nil
})

// check turns the shim's errno value, of either sign, into an error.
func check(call string, errno C.int) error {
	if errno == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, syscall.Errno(max(errno, -errno)))
}

// twin views a struct of types.go as its counterpart in shim.h.
func twin[InC, InGo any](p *InGo) *InC { return (*InC)(unsafe.Pointer(p)) }

// These fail to compile if twins differ in size.
var (
	_ [C.sizeof_struct_weft_limits]byte     = [unsafe.Sizeof(Limits{})]byte{}
	_ [C.sizeof_struct_weft_efa]byte        = [unsafe.Sizeof(EFA{})]byte{}
	_ [C.sizeof_struct_weft_srd]byte        = [unsafe.Sizeof(SRDShape{})]byte{}
	_ [C.sizeof_struct_weft_port]byte       = [unsafe.Sizeof(Port{})]byte{}
	_ [C.sizeof_struct_weft_gid]byte        = [unsafe.Sizeof(GID{})]byte{}
	_ [C.sizeof_struct_weft_route]byte      = [unsafe.Sizeof(Route{})]byte{}
	_ [C.sizeof_struct_weft_shape]byte      = [unsafe.Sizeof(Shape{})]byte{}
	_ [C.sizeof_struct_weft_link]byte       = [unsafe.Sizeof(Link{})]byte{}
	_ [C.sizeof_struct_weft_work]byte       = [unsafe.Sizeof(Work{})]byte{}
	_ [C.sizeof_struct_weft_completion]byte = [unsafe.Sizeof(Completion{})]byte{}
	_ [C.sizeof_struct_weft_event]byte      = [unsafe.Sizeof(Event{})]byte{}
)
