package sock

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Explain names a failed system call and, for a limit, the mend.
func Explain(call string, err error) error {
	err = os.NewSyscallError(call, err)
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w: raise the limit with ulimit -n", err)
	case errors.Is(err, unix.ETOOMANYREFS):
		return fmt.Errorf("%w: this user has too many descriptors on their way between processes: raise the limit with ulimit -n", err)
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w: raise the sysctl fs.file-max", err)
	case errors.Is(err, unix.ENOSPC) && call == "epoll_ctl":
		return fmt.Errorf("%w: raise the sysctl fs.epoll.max_user_watches", err)
	}
	return err
}
