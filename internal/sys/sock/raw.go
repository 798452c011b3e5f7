// Package sock wraps epoll and the non-blocking socket calls, and takes over the
// sockets that a process inherits.
package sock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls in this file bypass Go's scheduler, which would otherwise hand the
// processor to another thread during each large copy. That is sound because none
// of them can block, and callers bound their length to about a megabyte.
//
// They use package syscall, whose calls are two fewer deep than package unix's.
//
// Every pointer is converted to a uintptr inside the call's own argument list,
// or is held in a typed Iovec, so the collector keeps its memory alive.

// Recv reads what has arrived. No error and no bytes means the end of the stream.
func Recv(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_DONTWAIT, 0, 0)
	return result(n, errno)
}

// Send writes as much as fits, and never raises SIGPIPE.
func Send(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return result(n, errno)
}

// MaxParts is the most that RecvParts and SendParts take in a list.
const MaxParts = 64

// RecvParts is Recv into the parts in turn, and then last.
func RecvParts(fd int, parts [][]byte, last []byte) (int, unix.Errno) {
	return message(unix.SYS_RECVMSG, fd, nil, parts, last, 0)
}

// SendParts is Send from first and then the parts, with more flags.
func SendParts(fd int, first []byte, parts [][]byte, flags uintptr) (int, unix.Errno) {
	return message(unix.SYS_SENDMSG, fd, first, parts, nil, flags|unix.MSG_NOSIGNAL)
}

func message(call uintptr, fd int, first []byte, parts [][]byte, last []byte, flags uintptr) (int, unix.Errno) {
	vector := func(b []byte) unix.Iovec { return unix.Iovec{Base: unsafe.SliceData(b), Len: uint64(len(b))} }
	var all [MaxParts + 2]unix.Iovec
	for i, part := range parts {
		all[1+i] = vector(part)
	}
	all[0], all[1+len(parts)] = vector(first), vector(last)
	header := unix.Msghdr{Iov: &all[0], Iovlen: uint64(len(parts) + 2)}
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&header)), flags|unix.MSG_DONTWAIT)
	return result(n, errno)
}

func (e Epoll) poll(events []unix.EpollEvent) int {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(e),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	count, _ := result(n, errno) // with no timeout, a signal cannot interrupt it
	return count
}

func (e Epoll) control(op, fd int, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(fd)}
	if _, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(e), uintptr(op), uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func result(n uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno == unix.EINTR {
		errno = unix.EAGAIN
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}
