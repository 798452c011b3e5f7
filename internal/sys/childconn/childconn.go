// Package childconn connects a process to a child by a socket that no other process can
// reach. Each side reads the end of the stream when the other dies.
//
// The parent calls [Start], and the child [ToParent].
package childconn

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/sys/sock"
)

// childFD is where the first of exec.Cmd.ExtraFiles ends up.
const childFD = 3

// A Child is a running process, and the connection to it.
type Child struct {
	Conn net.Conn
	cmd  *exec.Cmd
}

// Start starts cmd, which must have no ExtraFiles.
func Start(cmd *exec.Cmd) (*Child, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "socketpair")
	defer theirs.Close()
	conn, err := sock.Conn(fds[0])
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		_ = conn.Close() // it has carried nothing
		return nil, err
	}
	return &Child{conn, cmd}, nil
}

// Wait hangs up, and waits for the child to exit. It kills one that takes longer
// than grace.
func (c *Child) Wait(grace time.Duration) error {
	_ = c.Conn.Close()                                                   // which its user may have done already
	killer := time.AfterFunc(grace, func() { _ = c.cmd.Process.Kill() }) // fails only if it has just exited
	defer killer.Stop()
	return c.cmd.Wait()
}

// ToParent returns the child's end of the connection. It works once.
func ToParent() (net.Conn, error) {
	conn, err := sock.Inherit(childFD)
	if errors.Is(err, sock.ErrNotInherited) {
		return nil, fmt.Errorf("descriptor %d is not a connection to a parent process", childFD)
	}
	return conn, err
}
