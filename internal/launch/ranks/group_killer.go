package ranks

import (
	"os"

	"golang.org/x/sys/unix"
)

// A groupKiller has the kernel kill a process group when this process ends. A
// parent's death signal reaches only its own children, and not what a script starts.
//
// It is a pipe with both ends held here. Each is set to signal input and output
// to the group, by SIGKILL in place of SIGIO, and the only event that there can be
// is the closing of the other end.
//
// The kernel will not name a group before it exists, and Go runs no code of ours between
// fork and exec. So for an instant a new rank has only its death signal. Holding it
// there would take ptrace, which strips a program's capabilities and which sandboxes forbid.
type groupKiller [2]int

func newGroupKiller(group int) (*groupKiller, error) {
	t := new(groupKiller)
	if err := unix.Pipe2(t[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	for _, fd := range t {
		// A sandbox may lack these. The rank itself still gets its death signal.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETOWN, -group)
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
	}
	return t, nil
}

// kill kills what is left of the group. The kernel holds the group itself and not
// its number, so this never reaches a later one.
func (t *groupKiller) kill() {
	if t != nil {
		_, _ = unix.Close(t[0]), unix.Close(t[1]) // closing a pipe cannot fail
	}
}
