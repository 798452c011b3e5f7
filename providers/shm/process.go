package shm

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

// This file passes addresses to the kernel. Local buffers are held in typed
// Iovecs during a call. A buffer whose address is given to the peer stays
// referenced, by a pull or by the exposed map, until the peer can no longer use
// it; such a buffer has escaped to the heap, which Go does not move.
//
// The calls tell Go's scheduler only if either process's pages may be slow to come. That
// costs a tenth of the bandwidth, as it has the processor handed from thread to thread.

// A process is the other side of a connection, as the kernel names it to us.
type process struct {
	pid              int
	cookie, cookieAt uint64
	unreadable       error // why pid is zero
}

type remoteIovec struct{ base, len uint64 }

func addressOf(b []byte) uint64 { return uint64(memory.Address(b)) }

func (c *control) cookieAddress() uint64 { return uint64(uintptr(unsafe.Pointer(&c.cookie))) }

var errWrongProcess = errors.New("the process id no longer names the peer")

// read copies from the process. It reads the cookie in the same call, so bytes
// from another process that has inherited the pid never pass for the peer's.
func (p process) read(dst []byte, from uint64, mayWait bool) error {
	var cookie uint64
	local := [2]unix.Iovec{{Base: (*byte)(unsafe.Pointer(&cookie)), Len: 8}, {Base: unsafe.SliceData(dst), Len: uint64(len(dst))}}
	remote := [2]remoteIovec{{p.cookieAt, 8}, {from, uint64(len(dst))}}
	n, errno := p.copy(unix.SYS_PROCESS_VM_READV, &local, unsafe.Pointer(&remote), mayWait)
	switch {
	case errno != 0:
		return os.NewSyscallError("process_vm_readv", errno)
	case cookie != p.cookie:
		return errWrongProcess
	case int(n) != 8+len(dst):
		return os.NewSyscallError("process_vm_readv", unix.EFAULT)
	}
	return nil
}

// write copies to wherever the copy's iovec points when the kernel reads it. The kernel
// takes the address space once and stops at the first byte that it cannot write, which
// is that of the guard page unless the pid still names the program that made the copy.
func (p process) write(j *sharedCopy, src []byte) (int, unix.Errno) {
	local := [2]unix.Iovec{{Base: unsafe.SliceData(src), Len: 1}, {Base: unsafe.SliceData(src), Len: uint64(len(src))}}
	n, errno := p.copy(unix.SYS_PROCESS_VM_WRITEV, &local, unsafe.Pointer(&j.guardBase), j.mayWait.Load() != 0 || !memory.Safe(src))
	return int(n) - 1, errno
}

// copy makes either call, with two iovecs on each side.
func (p process) copy(call uintptr, local *[2]unix.Iovec, remote unsafe.Pointer, mayWait bool) (n uintptr, errno unix.Errno) {
	if mayWait {
		n, _, errno = unix.Syscall6(call, uintptr(p.pid), uintptr(unsafe.Pointer(local)), 2, uintptr(remote), 2, 0)
	} else {
		n, _, errno = unix.RawSyscall6(call, uintptr(p.pid), uintptr(unsafe.Pointer(local)), 2, uintptr(remote), 2, 0)
	}
	return n, errno
}

// guardPage is the address of a page that only this program has, or zero. A pid outlives
// its program, by exec or by reuse, and the next one may well map the same buffers.
//
// The address is random, in a part of the address space that is given out only on request:
// above Go's heap, which is in the lower half, and below executables, which start at two thirds.
var guardPage = sync.OnceValue(func() uint64 {
	size, stack := uint64(os.Getpagesize()), uint64(0)
	if auxv, err := unix.Auxv(); err == nil {
		for _, entry := range auxv {
			if entry[0] == atRandom {
				stack = uint64(entry[1])
			}
		}
	}
	top := uint64(1) << bits.Len64(stack)
	want := (top/2 + top/32 + rand.Uint64N(top/16+1)) &^ (size - 1)
	got, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(want), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uintptr(0), 0)
	if errno != 0 || uint64(got) != want {
		return 0
	}
	return want
})

// atRandom is the entry of the auxiliary vector that points into the first thread's stack.
const atRandom = 25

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
