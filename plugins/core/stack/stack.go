//go:build plugins

// Package stack makes room for a C program's signal handlers on the goroutine that serves one of its threads.
//
// Go keeps that goroutine for the thread, and for later ones, and scripts/plugins stops it shrinking stacks. So a
// stack that has grown once stays where it is, and its guard is never handed to anything else.
package stack

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/memory"
)

const (
	size  = 8 << 20 // Go's stacks double, so the frame of grow makes one at least this large
	guard = memory.StackGuard
)

// grow has a frame of half that size, which it does not touch.
func grow()

// Reserve enlarges the calling goroutine's stack, of which only the top must be in use, and guards its end.
func Reserve() error {
	grow()
	var top byte
	end := (uintptr(unsafe.Pointer(&top)) - size + 2*guard) &^ (guard - 1)
	if _, _, errno := unix.RawSyscall(unix.SYS_MPROTECT, end, guard, unix.PROT_NONE); errno != 0 {
		return errno
	}
	return nil
}
