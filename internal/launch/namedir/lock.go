package namedir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A lock is a byte of a name's file. These are locks of the open file, not of the
// process, so they work between goroutines, and can be looked at without being taken.
type lock int64

const (
	publisherLock lock = iota
	replacerLock       // lets only one process replace a stale file
)

// control asks again after a signal, which on NFS interrupts even a command that
// does not wait, and would pass for a file system without locks.
func (l lock) control(f *os.File, command int) (unix.Flock_t, error) {
	for {
		request := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(l), Len: 1}
		if err := unix.FcntlFlock(f.Fd(), command, &request); !errors.Is(err, unix.EINTR) {
			return request, err
		}
	}
}

// take reports false if another has the lock. Where the file system has none, it
// reports true.
func (l lock) take(f *os.File) bool {
	_, err := l.control(f, unix.F_OFD_SETLK)
	return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES)
}

func (l lock) held(f *os.File) bool {
	holder, err := l.control(f, unix.F_OFD_GETLK)
	return err == nil && holder.Type != unix.F_UNLCK
}
