// Package pair runs a benchmark as two processes of one program.
package pair

import (
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/weft-fabric/weft/internal/bench"
	"github.com/weft-fabric/weft/internal/topology"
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
	serverInput, err := server.StdinPipe()
	if err != nil {
		return err
	}
	defer serverInput.Close()
	client.Stdin, err = server.StdoutPipe()
	if err != nil {
		return err
	}
	client.Stdout = out

	startServer, startClient := server.Start, client.Start
	if pin {
		first, second, err := bench.FirstCPUs()
		if err != nil {
			return err
		}
		if first == second {
			return errors.New("pinning needs two cores, and this process may use only one")
		}
		startServer = func() error { return topology.StartOn([]int{first}, server.Start) }
		startClient = func() error { return topology.StartOn([]int{second}, client.Start) }
	}
	if err := startServer(); err != nil {
		return err
	}
	err = startClient()
	if err == nil {
		err = client.Wait()
	}
	return errors.Join(err, serverInput.Close(), server.Wait())
}
