package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file gives the kernel addresses of whole pages, which may start before a buffer.
// Neither call reads or changes a byte in them.

// MaxResident is the longest buffer that Resident looks at.
const MaxResident = 1 << 20

var kernelPage = uintptr(unix.Getpagesize())

func pagesOf(b []byte) (start, length uintptr) {
	start = Address(b) &^ (kernelPage - 1)
	return start, Address(b) + uintptr(len(b)) - start
}

// Resident reports whether b can be touched with no wait for a disk or a userfaultfd handler.
func Resident(b []byte) bool {
	if Safe(b) {
		return true
	}
	if len(b) > MaxResident {
		return false
	}
	var states [MaxResident/pageSize + 1]byte
	start, length := pagesOf(b)
	_, _, errno := unix.RawSyscall(unix.SYS_MINCORE, start, length, uintptr(unsafe.Pointer(&states)))
	for _, state := range states[:(length+kernelPage-1)/kernelPage] {
		if state&1 == 0 {
			return false
		}
	}
	return errno == 0
}

// PageIn is Readable or Writable for memory that may be slow to come. It waits in a system
// call, since a goroutine that waits in a page fault keeps its processor and stops the collector.
func PageIn(b []byte, write bool) bool {
	if Safe(b) {
		return true
	}
	advice, touch := uintptr(unix.MADV_POPULATE_READ), Readable
	if write {
		advice, touch = unix.MADV_POPULATE_WRITE, Writable
	}
	start, length := pagesOf(b)
	// The advice is from Linux 5.14, and is refused for some mappings that can be touched.
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, start, length, advice)
	return errno == 0 || touch(b)
}

// Await is PageIn for a caller that is about to copy b, and will find any fault by that.
func Await(b []byte, write bool) {
	if !Resident(b) {
		PageIn(b, write)
	}
}
