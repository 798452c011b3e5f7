package shm

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file passes addresses to the kernel. Local buffers are held in typed
// Iovecs during a call. A buffer whose address is given to the peer stays
// referenced, by a pull or by the exposed map, until the peer can no longer use
// it; such a buffer has escaped to the heap, which Go does not move.
//
// The calls bypass Go's scheduler, and are bounded by a chunk's length.

// A process is the other side of a connection, as the kernel names it to us.
type process struct {
	pid              int
	cookie, cookieAt uint64
}

type remoteIovec struct{ base, len uint64 }

func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func (c *control) cookieAddress() uint64 { return uint64(uintptr(unsafe.Pointer(&c.cookie))) }

var errImpostor = errors.New("the process id no longer names the peer")

// read copies from the process. It reads the cookie in the same call, so bytes
// from a stranger that has inherited the pid never pass for the peer's.
func (p process) read(dst []byte, from uint64) error {
	var cookie uint64
	local := [2]unix.Iovec{{Base: (*byte)(unsafe.Pointer(&cookie)), Len: 8}, {Base: unsafe.SliceData(dst), Len: uint64(len(dst))}}
	remote := [2]remoteIovec{{p.cookieAt, 8}, {from, uint64(len(dst))}}
	n, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(p.pid),
		uintptr(unsafe.Pointer(&local)), 2, uintptr(unsafe.Pointer(&remote)), 2, 0)
	switch {
	case errno != 0:
		return os.NewSyscallError("process_vm_readv", errno)
	case cookie != p.cookie:
		return errImpostor
	case int(n) != 8+len(dst):
		return os.NewSyscallError("process_vm_readv", unix.EFAULT)
	}
	return nil
}

// write copies to wherever the job's iovec points when the kernel reads it.
func (p process) write(j *job, src []byte) (int, unix.Errno) {
	local := unix.Iovec{Base: unsafe.SliceData(src), Len: uint64(len(src))}
	n, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_WRITEV, uintptr(p.pid),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&j.remoteBase)), 1, 0)
	return int(n), errno
}

// hungUp reports whether the far end of a Unix socket has closed.
func hungUp(fd int) bool {
	poll, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP}, unix.Timespec{}
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if errno != unix.EINTR { // which a collection's signal gives, even with no wait
			return n != 0
		}
	}
}

// visible reports whether stopped can work: /proc must be of our own pid namespace.
func (p process) visible() bool {
	self, err := os.Readlink("/proc/self")
	if err != nil || self != strconv.Itoa(os.Getpid()) {
		return false
	}
	_, err = os.Stat(fmt.Sprintf("/proc/%d/task", p.pid))
	return err == nil
}

// stopped reports whether each thread has been seen stopped or dead. A thread
// stops only between system calls, so any call that it makes later starts afresh.
func (p process) stopped() bool {
	dir := fmt.Sprintf("/proc/%d/task/", p.pid)
	threads, err := os.ReadDir(dir)
	for _, thread := range threads {
		if !threadStopped(dir + thread.Name()) {
			return false
		}
	}
	// A thread that started meanwhile has not been looked at.
	again, againErr := os.ReadDir(dir)
	return err == nil && againErr == nil && len(again) == len(threads)
}

func threadStopped(dir string) bool {
	stat, _ := os.ReadFile(dir + "/stat")
	// The state follows the name, which is in brackets and may hold anything.
	state := bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(state) > 0 && bytes.ContainsAny(state[:1], "TtZX") {
		return true
	}
	// One that a version 2 cgroup has frozen seems merely asleep.
	asleepIn, _ := os.ReadFile(dir + "/wchan")
	return string(asleepIn) == "do_freezer_trap"
}
