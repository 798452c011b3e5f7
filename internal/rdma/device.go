//go:build cgo && !noverbs

package rdma

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"
)

type device struct {
	sysfsDevice
	c      *C.struct_weft_device
	limits Limits
}

// Open opens the device with this name, such as mlx5_0. The error names the mend.
func Open(name string) (Device, error) {
	if err := load(); err != nil {
		return nil, err
	}
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	d := &device{sysfsDevice: sysfsDevice(name), c: new(C.struct_weft_device)}
	var limits Limits
	err := check("opening the device", C.weft_open(cName, d.c, twin[C.struct_weft_limits](&limits)))
	switch {
	case err == nil:
		d.limits = limits
		return d, nil
	case errors.Is(err, syscall.ENOSYS):
		return nil, errors.New("the kernel does not offer RDMA to programs: run modprobe ib_uverbs")
	case errors.Is(err, syscall.ENODEV):
		return nil, errors.New("libibverbs cannot use the device: install its driver (on Debian, ibverbs-providers), and in a container pass /dev/infiniband in")
	}
	return nil, fmt.Errorf("%w: check that this user may read and write /dev/infiniband/uverbs*", err)
}

func (d *device) Limits() Limits { return d.limits }
func (d *device) EventFD() int   { return int(d.c.event_fd) }
func (d *device) Close() error   { return check("closing the device", C.weft_close(d.c)) }

func (d *device) Port(number int) (port Port, err error) {
	err = check("ibv_query_port", C.weft_query_port(d.c, C.uint8_t(number), twin[C.struct_weft_port](&port)))
	return port, err
}

func (d *device) GIDs() ([]GID, error) {
	// The call fails unless every entry fits. The kernel takes at most 64 KiB.
	const most = 2000
	for room := 125; ; room *= 4 {
		gids := make([]GID, room)
		n := C.weft_query_gids(d.c, twin[C.struct_weft_gid](&gids[0]), C.size_t(room))
		if n >= 0 {
			return gids[:n], nil
		}
		if room >= most {
			return nil, check("ibv_query_gid_table", n)
		}
	}
}

func (d *device) NextEvent() (event Event, err error) {
	err = check("ibv_get_async_event", C.weft_next_event(d.c, twin[C.struct_weft_event](&event)))
	return event, err
}

// A handle is the address of an ibv_ah, which is C's memory.
type handle C.uintptr_t

func (d *device) NewHandle(route Route) (Handle, error) {
	var h C.uintptr_t
	if err := check("ibv_create_ah", C.weft_create_handle(d.c, twin[C.struct_weft_route](&route), &h)); err != nil {
		return nil, err
	}
	return handle(h), nil
}

func (h handle) Ref() uint64  { return uint64(h) }
func (h handle) Close() error { return check("ibv_destroy_ah", C.weft_destroy_handle(C.uintptr_t(h))) }
