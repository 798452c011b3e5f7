package main

import (
	"context"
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
func childOf(ctx context.Context, self string, args ...string) *exec.Cmd {
	child := exec.CommandContext(ctx, self, args...)
	child.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, listenVariable+"=") })
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return child
}
