//go:build cgo && !nopmix

package pmix

// #cgo LDFLAGS: -ldl
// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
	"unsafe"
)

// Every string that crosses is a copy in C's heap, which these functions free.

var library struct {
	sync.Mutex
	loaded bool // it is never unloaded
}

func load(name string) error {
	library.Lock()
	defer library.Unlock()
	path := C.CString(name)
	defer free(path)
	var reason [512]C.char
	library.loaded = library.loaded || bool(C.weft_pmix_load(path, &reason[0], C.size_t(len(reason))))
	if !library.loaded {
		return fmt.Errorf("cannot load libpmix (%s): install it (on Debian, libpmix2), or give its path in WEFT_PMIX_LIBRARY", C.GoString(&reason[0]))
	}
	return nil
}

func connect() (identity, error) {
	var self C.struct_weft_proc
	var size C.uint32_t
	err := check("PMIx_Init", C.weft_pmix_init(&self, &size))
	return identity{C.GoString(&self.nspace[0]), int(self.rank), int(size)}, err
}

func finalize() error { return check("PMIx_Finalize", C.weft_pmix_finalize()) }

func put(key, value string) error {
	k, v := C.CString(key), C.CString(value)
	defer free(k, v)
	return check("PMIx_Put", C.weft_pmix_put(k, v, C.size_t(len(value))))
}

func fence() error { return check("PMIx_Fence", C.weft_pmix_fence()) }

func get(rank int, key string) (string, error) {
	var v C.struct_weft_byte_object
	k := C.CString(key)
	err := check("PMIx_Get", C.weft_pmix_get(C.uint32_t(rank), k, &v)) //nolint:gocritic // it sees the pointer check that cgo writes
	defer free(k, v.bytes)
	return C.GoStringN(v.bytes, C.int(v.size)), err
}

func publish(name, value string) bool {
	n, v := C.CString(name), C.CString(value)
	defer free(n, v)
	return check("PMIx_Publish", C.weft_pmix_publish(n, v)) == nil
}

func lookup(name string) string {
	n := C.CString(name)
	v := C.weft_pmix_lookup(n)
	defer free(n, v)
	return C.GoString(v)
}

func unpublish(name string) {
	n := C.CString(name)
	defer free(n)
	C.weft_pmix_unpublish(n)
}

func check(call string, status C.int) error {
	if status == C.WEFT_SUCCESS || status == C.WEFT_OPERATION_SUCCEEDED {
		return nil
	}
	return fmt.Errorf("%s: %s", call, C.GoString(C.weft_pmix_explain(status)))
}

func free(strings ...*C.char) {
	for _, s := range strings {
		C.free(unsafe.Pointer(s))
	}
}
