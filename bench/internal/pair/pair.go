// Package pair runs a benchmark as two processes of one program.
package pair

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

const sideVariable = "BENCH_SIDE"

// The sides.
const (
	Server = "server"
	Client = "client"
)

// Side says which side this process is, or is empty in the one that calls Launch.
func Side() string { return os.Getenv(sideVariable) }

// Launch runs a server, which pipes its addresses to a client, which writes to out.
// The server's standard input ends when the client does.
func Launch(args []string, pin bool, out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	side := func(name string) *exec.Cmd {
		cmd := exec.Command(self, args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), sideVariable+"="+name, "FI_TCP_IFACE=lo"), os.Stderr
		return cmd
	}
	server, client := side(Server), side(Client)
	lifeline, err := server.StdinPipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	if client.Stdin, err = server.StdoutPipe(); err != nil {
		return err
	}
	client.Stdout = out

	if err := start(server, pin, 0); err != nil {
		return err
	}
	if err = start(client, pin, 1); err == nil {
		err = client.Wait()
	}
	return errors.Join(err, lifeline.Close(), server.Wait())
}

// start starts a process. If it is to be pinned, it inherits the nth allowed core
// from this thread.
func start(cmd *exec.Cmd, pin bool, nth int) error {
	if !pin {
		return cmd.Start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, only unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	if allowed.Count() < 2 {
		return fmt.Errorf("pinning needs two cores, and this process may use %d", allowed.Count())
	}
	for core := 0; only.Count() == 0; core++ {
		if allowed.IsSet(core) {
			if nth--; nth < 0 {
				only.Set(core)
			}
		}
	}
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return err
	}
	return errors.Join(cmd.Start(), unix.SchedSetaffinity(0, &allowed))
}
