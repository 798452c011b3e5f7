package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// flagChild is hidden. It marks a process that the command itself has started.
const flagChild = "child"

// Only one endpoint can have a well-known port.
const listenVariable = "WEFT_LISTEN"

// childOf prepares a copy of this program that cannot outlive it.
func childOf(ctx context.Context, args ...string) *exec.Cmd {
	self, err := os.Executable()
	child := exec.CommandContext(ctx, self, args...)
	if err != nil {
		child.Err = fmt.Errorf("find this program: %w", err) // which Start returns
	}
	child.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, listenVariable+"=") })
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return child
}
