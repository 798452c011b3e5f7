package sock

import (
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// ErrNotInherited means that a descriptor is not a connection left open by a parent process.
var ErrNotInherited = errors.New("not an inherited connection")

// Inherit takes over a connected socket that this process was started with, and keeps
// it from children. It leaves any other descriptor alone, so it works only once.
func Inherit(fd int) (net.Conn, error) {
	// What Go opens is closed on exec, so such a descriptor only has the same number.
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if _, notConnected := unix.Getpeername(fd); err != nil || notConnected != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, ErrNotInherited
	}
	return Conn(fd)
}

// Conn takes over a connected socket, closing it on failure.
func Conn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}
