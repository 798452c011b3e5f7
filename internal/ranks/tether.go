package ranks

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A tether has the kernel kill a process group when this process ends. A parent's
// death signal reaches only its own children, and not what a script starts.
//
// It is a pipe with both ends held here. Each is set to announce input and output
// to the group, by SIGKILL in place of SIGIO, and the only event that there can be
// is the closing of the other end.
type tether [2]int

func newTether() (*tether, error) {
	t := new(tether)
	if err := unix.Pipe2(t[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	return t, nil
}

func (t *tether) tie(group int) error {
	for _, fd := range t {
		for _, set := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(fd), set[0], set[1]); err != nil {
				return fmt.Errorf("tie the ranks' lives to this process: %w", err)
			}
		}
	}
	return nil
}

// cut kills what is left of the group. The kernel holds the group itself and not
// its number, so this never reaches a later one.
func (t *tether) cut() {
	if t != nil {
		_, _ = unix.Close(t[0]), unix.Close(t[1]) // closing a pipe cannot fail
	}
}
