//go:build plugins

// Package backend does the work of the libfabric provider, whose C calls it.
//
// This file holds all of its cgo and unsafe code. Pointers from C are used only until the call
// returns, apart from a transfer's buffers, which libfabric lends until the transfer's completion, a
// region's, and a domain's rings, which last until it is closed.
// A context or a buffer's address goes back to C as the number that it came as, and is never followed.
package backend

// #include "../core.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/sys/cpu"
	"github.com/weft-fabric/weft/internal/sys/memory"
)

type flags uint64

const (
	fiSend, fiRecv, fiMsg, fiTagged  flags = C.FI_SEND, C.FI_RECV, C.FI_MSG, C.FI_TAGGED
	fiPeek, fiClaim, fiDiscard       flags = C.FI_PEEK, C.FI_CLAIM, C.FI_DISCARD
	fiCompletion, fiInject           flags = C.FI_COMPLETION, C.FI_INJECT
	fiMultiRecv, fiDirectedRecv      flags = C.FI_MULTI_RECV, C.FI_DIRECTED_RECV
	fiRead, fiWrite, fiRMA, fiAtomic flags = C.FI_READ, C.FI_WRITE, C.FI_RMA, C.FI_ATOMIC
	fiRemoteRead, fiRemoteWrite      flags = C.FI_REMOTE_READ, C.FI_REMOTE_WRITE
	fiMatchComplete                  flags = C.FI_MATCH_COMPLETE
	fiRemoteData                     flags = C.FI_REMOTE_CQ_DATA
	fiAwaitsDelivery                 flags = C.FI_TRANSMIT_COMPLETE | C.FI_DELIVERY_COMPLETE

	anyAddr    = ^uint64(0)
	injectSize = C.WEFT_INJECT_SIZE
	queuedSize = C.WEFT_QUEUED_SIZE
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
	eNoKey, eUnsupported             errno = C.FI_ENOKEY, C.FI_ENOSYS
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

// A queued has the layout of a weft_queued, from its addr to its context.
type queued struct {
	addr, tag, ignoreOrData uint64
	flags                   flags
	context                 uintptr
}

var (
	_ [C.sizeof_struct_weft_queued]byte        = [8 + unsafe.Sizeof(queued{}) + 8]byte{}
	_ [C.sizeof_struct_fi_cq_tagged_entry]byte = [unsafe.Sizeof(entry{})]byte{}
	_ [C.WEFT_NAME_SIZE]byte                   = address.Short{}
	_ [C.WEFT_ATOMIC_SIZE]byte                 = [fabric.MaxAtomic]byte{}
)

func addressOf(buf []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buf))) }

func say(sentence string, into *C.char) {
	text := unsafe.Slice((*byte)(unsafe.Pointer(into)), C.WEFT_ERROR_SIZE)
	text[copy(text[:len(text)-1], sentence)] = 0
}

var atomicOps = [...]fabric.AtomicOp{
	C.FI_MIN: fabric.AtomicMin, C.FI_MAX: fabric.AtomicMax, C.FI_SUM: fabric.AtomicSum, C.FI_PROD: fabric.AtomicProduct,
	C.FI_LOR: fabric.AtomicLogicalOr, C.FI_LAND: fabric.AtomicLogicalAnd, C.FI_LXOR: fabric.AtomicLogicalXor,
	C.FI_BOR: fabric.AtomicOr, C.FI_BAND: fabric.AtomicAnd, C.FI_BXOR: fabric.AtomicXor,
	C.FI_ATOMIC_READ: fabric.AtomicRead, C.FI_ATOMIC_WRITE: fabric.AtomicWrite, C.FI_CSWAP: fabric.AtomicCompareAndSwap,
}

var atomicsByType = [...]func(*fabric.Peer, fabric.Key, fabric.Atomic[byte]) fabric.Request{
	C.FI_INT8: postAtomic[int8], C.FI_INT16: postAtomic[int16], C.FI_INT32: postAtomic[int32], C.FI_INT64: postAtomic[int64],
	C.FI_UINT8: postAtomic[uint8], C.FI_UINT16: postAtomic[uint16], C.FI_UINT32: postAtomic[uint32], C.FI_UINT64: postAtomic[uint64],
	C.FI_FLOAT: postAtomic[float32], C.FI_DOUBLE: postAtomic[float64],
}

// numbers views bytes, which must be aligned for them.
func numbers[T memory.Number](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/memory.SizeOf[T]())
}

func buffersOf(b *C.struct_weft_buffers, into *[iovLimit][]byte) [][]byte {
	for i, iov := range unsafe.Slice(b.iov, b.count) {
		into[i] = unsafe.Slice((*byte)(iov.iov_base), iov.iov_len)
	}
	return into[:b.count]
}

// posts are a domain's rings, which C fills.
type posts C.struct_weft_posts

func (p *posts) watch(on bool)    { setFlag(&p.watched, on) }
func (p *posts) throttle(on bool) { setFlag(&p.throttled, on) }

func setFlag(flag *C.uint32_t, on bool) {
	var value uint32
	if on {
		value = 1
	}
	atomic.StoreUint32((*uint32)(flag), value)
}

// takeSends and takeReceives start what C has queued, and report whether there was any.
func (p *posts) takeSends() bool    { return take(&p.sends) }
func (p *posts) takeReceives() bool { return take(&p.receives) }

func take(r *C.struct_weft_ring) bool {
	head, tail := uint32(r.head), atomic.LoadUint32((*uint32)(&r.tail))
	if head == tail {
		return false
	}
	var e *endpoint
	for handle := C.uint32_t(0); head != tail; head++ {
		q := &r.entries[head%C.WEFT_RING_SIZE]
		if q.endpoint != handle {
			handle, e = q.endpoint, handles.get(uintptr(q.endpoint)).(*endpoint)
		}
		if t, buf := (*queued)(unsafe.Pointer(&q.addr)), unsafe.Slice((*byte)(q.buffer), q.size); t.flags&fiSend != 0 {
			e.sendQueued(t, buf)
		} else {
			e.receiveQueued(t, buf)
		}
	}
	cpu.Publish((*atomic.Uint32)(unsafe.Pointer(&r.head)), head)
	return true
}

// locked returns a handle's object, whose domain the caller must unlock. What was queued there has been started.
func locked[T object](handle C.uintptr_t) T {
	o := handles.get(uintptr(handle))
	d := o.home()
	d.Lock()
	d.takeQueued()
	return o.(T)
}

//export weft_fi_open_domain
func weft_fi_open_domain(rings *C.struct_weft_posts) C.int64_t {
	return C.int64_t(handles.add(newDomain((*posts)(rings))))
}

//export weft_fi_open_region
func weft_fi_open_region(parent C.uintptr_t, buffer unsafe.Pointer, size C.size_t, access, key C.uint64_t) C.int64_t {
	d := locked[*domain](parent)
	defer d.Unlock()
	r, status := d.openRegion(unsafe.Slice((*byte)(buffer), size), flags(access), uint64(key))
	if status != 0 {
		return status.result()
	}
	d.members++
	return C.int64_t(handles.add(r))
}

//export weft_fi_open
func weft_fi_open(parent C.uintptr_t, kind C.int, sentence *C.char) C.int64_t {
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
	return C.int64_t(handles.add(o))
}

//export weft_fi_close
func weft_fi_close(handle C.uintptr_t, sentence *C.char) C.int64_t {
	o := locked[object](handle)
	status := o.leave()
	o.home().Unlock()
	if status != 0 {
		return status.result()
	}
	handles.remove(uintptr(handle))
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
	return e.bind(handles.get(uintptr(bound)), flags(directions)).result()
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
	return e.post(&transfer{
		buffers: buffersOf(&t.buffers, &e.lists[0]), expected: buffersOf(&t.expected, &e.lists[1]), results: buffersOf(&t.results, &e.lists[2]),
		addr: uint64(t.addr), tag: uint64(t.tag), ignore: uint64(t.ignore), data: uint64(t.data),
		flags: flags(t.flags), context: uintptr(t.context), minMultiRecv: int(t.min_multi_recv),
		offset: uint64(t.offset), key: uint64(t.key), datatype: int(t.datatype), op: int(t.op),
	}).result()
}

// weft_fi_send_queued returns 1 if later sends may be held back.
//
//export weft_fi_send_queued
func weft_fi_send_queued(handle C.uintptr_t) C.int64_t {
	d := handles.get(uintptr(handle)).home()
	d.Lock()
	defer d.Unlock()
	d.posts.takeSends() // receives can wait, and would delay these
	if !d.pace() {
		return 0
	}
	d.watchPosts()
	return 1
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
		if to := unsafe.Add(entries, i*int(entrySize)); entrySize == C.sizeof_struct_fi_cq_tagged_entry {
			*(*entry)(to) = *e
		} else {
			copy(unsafe.Slice((*byte)(to), entrySize), unsafe.Slice((*byte)(unsafe.Pointer(e)), entrySize))
		}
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
