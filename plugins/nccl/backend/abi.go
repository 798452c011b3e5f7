//go:build plugins

// This file holds all of the package's cgo. Pointers from C are used only until the call
// returns, apart from the logger, and a request's buffer, which NCCL lends until the request is done,
// its region is deregistered or its comm is closed.

package backend

// #include <stdlib.h>
// #include "../core.h"
// static inline void call_logger(weft_logger log, int level, const char *text) { log(level, text); }
import "C"

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/weft-fabric/weft/fabric"
)

var (
	_ [C.WEFT_NCCL_HANDLE_SIZE]byte  = handle{}
	_ [C.WEFT_NCCL_MAX_REQUESTS]byte = [maxRequests]byte{}
)

var (
	setLog sync.Once
	log    logger
)

func result(err error) C.int {
	if err == nil {
		return C.WEFT_OK
	}
	log(true, err.Error())
	is := func(cause error) bool { return errors.Is(err, cause) }
	switch {
	case is(errUnknown):
		return C.WEFT_INVALID_ARGUMENT
	case is(fabric.ErrTruncated), is(errSettings), is(errAborted):
		return C.WEFT_INVALID_USAGE
	case is(fabric.ErrPeerLost), is(fabric.ErrPeerClosed), is(fabric.ErrAuth), is(fabric.ErrNoProvider):
		return C.WEFT_REMOTE_ERROR
	}
	return C.WEFT_SYSTEM_ERROR
}

// give hands C a new object.
func give(into *C.weft_ref, r ref, err error) C.int {
	*into = C.weft_ref(r)
	return result(err)
}

//export weft_nccl_init
func weft_nccl_init(say C.weft_logger, interfaces *C.char, into *C.weft_ref, speed *C.int) C.int {
	setLog.Do(func() {
		log = func(warning bool, text string) {
			level, copied := C.int(C.WEFT_INFO), C.CString(text)
			if warning {
				level = C.WEFT_WARN
			}
			C.call_logger(say, level, copied)
			C.free(unsafe.Pointer(copied))
		}
	})
	r, sum, err := openSession(C.GoString(interfaces), log)
	*speed = C.int(sum)
	return give(into, r, err)
}

//export weft_nccl_finalize
func weft_nccl_finalize(session C.weft_ref) C.int { return result(sessions.close(ref(session))) }

//export weft_nccl_exit
func weft_nccl_exit() C.int {
	exit()
	return C.WEFT_OK
}

//export weft_nccl_listen
func weft_nccl_listen(session C.weft_ref, h unsafe.Pointer, into *C.weft_ref) C.int {
	r, err := listen(ref(session), (*handle)(h))
	return give(into, r, err)
}

//export weft_nccl_connect
func weft_nccl_connect(session C.weft_ref, h unsafe.Pointer, into *C.weft_ref) C.int {
	r, err := connect(ref(session), *(*handle)(h))
	return give(into, r, err)
}

//export weft_nccl_accept
func weft_nccl_accept(listener C.weft_ref, into *C.weft_ref) C.int {
	r, err := accept(ref(listener))
	return give(into, r, err)
}

//export weft_nccl_close_listener
func weft_nccl_close_listener(listener C.weft_ref) C.int {
	return result(listeners.close(ref(listener)))
}

//export weft_nccl_post
func weft_nccl_post(comm C.weft_ref, data unsafe.Pointer, size C.size_t, polled C.bool, region C.weft_ref, into *C.weft_ref) C.int {
	r, err := post(ref(comm), unsafe.Slice((*byte)(data), size), bool(polled), ref(region))
	return give(into, r, err)
}

//export weft_nccl_test
func weft_nccl_test(request C.weft_ref, done, size *C.int) C.int {
	ended, length, err := test(ref(request))
	if ended {
		*done = 1
		if size != nil {
			*size = C.int(length)
		}
	}
	return result(err)
}

//export weft_nccl_release
func weft_nccl_release(comm, region C.weft_ref) C.int { return result(release(ref(comm), ref(region))) }

//export weft_nccl_close
func weft_nccl_close(comm C.weft_ref) C.int { return result(comms.close(ref(comm))) }
