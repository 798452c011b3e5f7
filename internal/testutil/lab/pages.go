package lab

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// TrapFaults returns a userfaultfd that reports the first use of each page, which waits until
// that is closed and then finds zeros. It needs root.
func TrapFaults(memory []byte, flags uintptr) (*os.File, error) {
	// From linux/userfaultfd.h.
	const version, ioctlAPI, ioctlRegister, modeMissing = 0xaa, 0xc018aa3f, 0xc020aa00, 1
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|flags, 0, 0)
	if errno != 0 {
		return nil, errno
	}
	api := [3]uint64{version}
	_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, ioctlAPI, uintptr(unsafe.Pointer(&api)))
	if errno == 0 {
		span := [4]uint64{uint64(uintptr(unsafe.Pointer(&memory[0]))), uint64(len(memory)), modeMissing}
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, ioctlRegister, uintptr(unsafe.Pointer(&span)))
	}
	file := os.NewFile(fd, "userfaultfd") // only now, since it cannot be polled before
	if errno != 0 {
		return nil, errors.Join(errno, file.Close())
	}
	return file, nil
}
