package sock

import "golang.org/x/sys/unix"

// New opens a socket for talking to peers.
func New(domain, kind int) (int, error) {
	fd, err := unix.Socket(domain, kind|Flags, 0)
	if err == nil {
		mark(fd)
	}
	return fd, Explain("socket", err)
}

// mark lets the plug-ins' loader find our sockets in a forked child, and close them. A copy would keep
// peers from seeing this process die. The signal is never sent, and no program would choose it.
func mark(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGSTOP)) }
