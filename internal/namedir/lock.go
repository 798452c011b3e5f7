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

func (l lock) request() *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(l), Len: 1}
}

// take reports false if another has the lock. Where the file system has none, it
// reports true.
func (l lock) take(f *os.File) bool {
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, l.request())
	return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES)
}

func (l lock) held(f *os.File) bool {
	holder := l.request()
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, holder) == nil && holder.Type != unix.F_UNLCK
}
