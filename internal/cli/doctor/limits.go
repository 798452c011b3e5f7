package doctor

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

const (
	// Enough for a thousand peers on two rails, beside the program's own files.
	wantDescriptors = 4096

	// Enough for a window of 64 messages of 16 MiB.
	wantLocked = 1 << 30
)

// descriptors judges the hard limit, to which Go raises the soft one as a program starts.
func descriptors() Finding {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail
	if limit.Max < wantDescriptors {
		return checkDescriptors.found(Warning, "a process may open only %d files, and each path to each peer takes one", limit.Max).
			mend("raise the hard limit: nofile in /etc/security/limits.conf, LimitNOFILE=65536 in systemd, or --ulimit nofile=65536 in Docker")
	}
	return checkDescriptors.found(OK, "a process may open %d files", limit.Max)
}

// memlock tries to lock memory, since a capability may lift the limit.
func memlock() Finding {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it cannot fail
	if limit.Cur < wantLocked && !canLock(wantLocked) {
		return checkMemlock.found(Warning, "a process may lock only %s, so RDMA copies large messages or does not start", bytesize.Format(int(limit.Cur))).
			mend("ulimit -l unlimited, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker")
	}
	return checkMemlock.found(OK, "a process may lock %s or more", bytesize.Format(wantLocked))
}

// canLock uses no memory: the kernel counts pages that nothing may touch, but never fills them.
func canLock(size int) bool {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_LOCKED)
	if err == nil {
		_ = unix.Munmap(memory)
	}
	return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EPERM)
}
