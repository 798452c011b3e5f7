//go:build plugins

// Package backend does the work of the libfabric provider, whose C calls it.
//
// This file holds all of its cgo and unsafe code. Pointers from C are used only until the call
// returns, apart from a transfer's buffers, which libfabric lends until the transfer's completion.
// A context or a buffer's address goes back to C as the number that it came as, and is never followed.
package backend

// #include "../core.h"
import "C"

import (
	"runtime/cgo"
	"unsafe"

	"github.com/weft-fabric/weft/internal/address"
)

type flags uint64

const (
	fiSend, fiRecv, fiMsg, fiTagged flags = C.FI_SEND, C.FI_RECV, C.FI_MSG, C.FI_TAGGED
	fiPeek, fiClaim, fiDiscard      flags = C.FI_PEEK, C.FI_CLAIM, C.FI_DISCARD
	fiCompletion, fiInject          flags = C.FI_COMPLETION, C.FI_INJECT
	fiMultiRecv, fiDirectedRecv     flags = C.FI_MULTI_RECV, C.FI_DIRECTED_RECV
	fiRemoteData                    flags = C.FI_REMOTE_CQ_DATA
	fiAwaitsDelivery                flags = C.FI_TRANSMIT_COMPLETE | C.FI_DELIVERY_COMPLETE

	anyAddr    = ^uint64(0)
	injectSize = C.WEFT_INJECT_SIZE
	iovLimit   = C.WEFT_IOV_LIMIT
)

// An errno is one of libfabric's, or zero for success.
type errno int32

const (
	eAgain, eAvail, eBusy, eInvalid  errno = C.FI_EAGAIN, C.FI_EAVAIL, C.FI_EBUSY, C.FI_EINVAL
	eBadState, eNoAV, eNoCQ, eNoDev  errno = C.FI_EOPBADSTATE, C.FI_ENOAV, C.FI_ENOCQ, C.FI_ENODEV
	eTruncated, eCancelled, eNoMsg   errno = C.FI_ETRUNC, C.FI_ECANCELED, C.FI_ENOMSG
	eFault, eTooLong, eAccess, eIO   errno = C.FI_EFAULT, C.FI_EMSGSIZE, C.FI_EACCES, C.FI_EIO
	eReset, eShutdown, eNoSpace      errno = C.FI_ECONNRESET, C.FI_ESHUTDOWN, C.FI_ENOSPC
	eNoEntry, eUnreachable, eBadFlag errno = C.FI_ENOENT, C.FI_EHOSTUNREACH, C.FI_EBADFLAGS
)

func (e errno) result() C.int64_t { return -C.int64_t(e) }

// An entry has the layout of fi_cq_tagged_entry.
type entry struct {
	context   uintptr
	flags     flags
	length    int
	buf       uintptr
	data, tag uint64
}

var (
	_ [C.sizeof_struct_fi_cq_tagged_entry]byte = [unsafe.Sizeof(entry{})]byte{}
	_ [C.WEFT_NAME_SIZE]byte                   = address.Short{}
)

func addressOf(buf []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buf))) }

func say(sentence string, into *C.char) {
	text := unsafe.Slice((*byte)(unsafe.Pointer(into)), C.WEFT_ERROR_SIZE)
	text[copy(text[:len(text)-1], sentence)] = 0
}

// locked returns a handle's object, whose domain the caller must unlock.
func locked[T object](handle C.uintptr_t) T {
	o := cgo.Handle(handle).Value().(T)
	o.home().Lock()
	return o
}

//export weft_fi_open
func weft_fi_open(parent C.uintptr_t, kind C.int, sentence *C.char) C.int64_t {
	if kind == C.WEFT_DOMAIN {
		return C.int64_t(cgo.NewHandle(new(domain)))
	}
	d := locked[*domain](parent)
	defer d.Unlock()
	var o object
	switch m := (member{domain: d}); kind {
	case C.WEFT_AV:
		o = &addressVector{member: m}
	case C.WEFT_CQ:
		o = &completionQueue{member: m}
	case C.WEFT_COUNTER:
		o = &counter{member: m}
	default:
		e, err := openEndpoint(m)
		if err != nil {
			say(err.Error(), sentence)
			return eNoDev.result()
		}
		o = e
	}
	d.members++
	return C.int64_t(cgo.NewHandle(o))
}

//export weft_fi_close
func weft_fi_close(handle C.uintptr_t, sentence *C.char) C.int64_t {
	o := locked[object](handle)
	status := o.leave()
	o.home().Unlock()
	if status != 0 {
		return status.result()
	}
	cgo.Handle(handle).Delete()
	if e, ok := o.(*endpoint); ok {
		if err := e.fabric.Close(); err != nil {
			say(err.Error(), sentence)
		}
	}
	return 0
}

//export weft_fi_bind
func weft_fi_bind(handle, bound C.uintptr_t, directions C.uint64_t) C.int64_t {
	e := locked[*endpoint](handle)
	defer e.Unlock()
	return e.bind(cgo.Handle(bound).Value().(object), flags(directions)).result()
}

//export weft_fi_enable
func weft_fi_enable(handle C.uintptr_t, caps C.uint64_t) C.int64_t {
	e := locked[*endpoint](handle)
	defer e.Unlock()
	return e.enable(flags(caps)).result()
}

//export weft_fi_name
func weft_fi_name(handle C.uintptr_t, name unsafe.Pointer) C.int64_t {
	e := locked[*endpoint](handle)
	defer e.Unlock()
	*(*address.Short)(name) = e.name
	return 0
}

//export weft_fi_av_insert
func weft_fi_av_insert(handle C.uintptr_t, name unsafe.Pointer, sentence *C.char) C.int64_t {
	av := locked[*addressVector](handle)
	defer av.Unlock()
	index, err := av.insert(*(*address.Short)(name))
	if err != nil {
		say(err.Error(), sentence)
		return eInvalid.result()
	}
	return C.int64_t(index)
}

//export weft_fi_av_remove
func weft_fi_av_remove(handle C.uintptr_t, addr C.fi_addr_t) C.int64_t {
	av := locked[*addressVector](handle)
	defer av.Unlock()
	return av.remove(uint64(addr)).result()
}

//export weft_fi_av_lookup
func weft_fi_av_lookup(handle C.uintptr_t, addr C.fi_addr_t, name unsafe.Pointer) C.int64_t {
	av := locked[*addressVector](handle)
	defer av.Unlock()
	if !av.has(uint64(addr)) {
		return eInvalid.result()
	}
	*(*address.Short)(name) = av.names[addr]
	return 0
}

//export weft_fi_post
func weft_fi_post(handle C.uintptr_t, t *C.struct_weft_transfer) C.int64_t {
	e := locked[*endpoint](handle)
	defer e.Unlock()
	buffers := e.buffers[:0]
	for _, iov := range unsafe.Slice(t.iov, t.count) {
		buffers = append(buffers, unsafe.Slice((*byte)(iov.iov_base), iov.iov_len))
	}
	return e.post(&transfer{
		buffers: buffers, addr: uint64(t.addr), tag: uint64(t.tag), ignore: uint64(t.ignore), data: uint64(t.data),
		flags: flags(t.flags), context: uintptr(t.context), minMultiRecv: int(t.min_multi_recv),
	}).result()
}

//export weft_fi_cancel
func weft_fi_cancel(handle, context C.uintptr_t) C.int64_t {
	e := locked[*endpoint](handle)
	defer e.Unlock()
	e.cancel(uintptr(context))
	return 0
}

//export weft_fi_cq_read
func weft_fi_cq_read(handle C.uintptr_t, entries unsafe.Pointer, entrySize, count C.size_t) C.int64_t {
	cq := locked[*completionQueue](handle)
	defer cq.Unlock()
	n, status := cq.read(int(count), func(i int, e *entry) {
		copy(unsafe.Slice((*byte)(unsafe.Add(entries, i*int(entrySize))), entrySize), unsafe.Slice((*byte)(unsafe.Pointer(e)), entrySize))
	})
	return C.int64_t(n) + status.result()
}

//export weft_fi_cq_read_error
func weft_fi_cq_read_error(handle C.uintptr_t, into *C.struct_fi_cq_err_entry, sentence *C.char) C.int64_t {
	cq := locked[*completionQueue](handle)
	defer cq.Unlock()
	if !cq.failureIsDue() {
		return eAgain.result()
	}
	f := cq.failures.Pop()
	*(*entry)(unsafe.Pointer(into)) = f.entry
	into.olen, into.err, into.prov_errno = C.size_t(f.overflow), C.int(f.code), C.int(f.code)
	say(f.err.Error(), sentence)
	return 1
}

//export weft_fi_counter_read
func weft_fi_counter_read(handle C.uintptr_t, failures, progress C.int, value *C.uint64_t) C.int64_t {
	c := locked[*counter](handle)
	defer c.Unlock()
	if progress != 0 {
		c.progress()
	}
	*value = C.uint64_t(*c.count(failures != 0))
	return 0
}

//export weft_fi_counter_change
func weft_fi_counter_change(handle C.uintptr_t, failures, add C.int, value C.uint64_t) C.int64_t {
	c := locked[*counter](handle)
	defer c.Unlock()
	count := c.count(failures != 0)
	if add == 0 {
		*count = 0
	}
	*count += uint64(value)
	return 0
}

//export weft_fi_wait
func weft_fi_wait(handle C.uintptr_t) C.int64_t {
	d := locked[*domain](handle)
	defer d.Unlock()
	d.wait()
	return 0
}
